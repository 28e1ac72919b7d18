"""Locates the real captures and R's reference results, which are outside the checkout and may be absent."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SHARED_DATA_DIRECTORY = ROOT.parent / "shared" / "data"


def get_shared_path(relative_path):
    """Return the path of a real capture, or skip the calling test if it is absent."""
    path = SHARED_DATA_DIRECTORY / relative_path
    if not path.exists():
        pytest.skip(f"needs the real data in ../shared/data/{relative_path}")
    return path
