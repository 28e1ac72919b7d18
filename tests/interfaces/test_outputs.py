"""An output path must not replace a file that the settings name as an input."""

from pathlib import Path

import pytest

from eigenhouse.cli.outputs import validate_output_path
from eigenhouse.configs.loader import load_settings
from eigenhouse.errors import SettingsError
from tests.support import write_config


@pytest.mark.parametrize("pattern", ["drop/a.csv", "drop", "drop/*.csv"])
@pytest.mark.parametrize(
    "block", ['[sources.swaps]\nkind = "curve"\npath = "{}"', '[analyses.survey]\nfiles = ["{}", "absent/*"]']
)
def test_configured_input_is_refused_as_output(block, pattern):
    write_config(block.format(pattern))
    Path("drop").mkdir()
    for name in ("drop/a.csv", "other.csv"):
        Path(name).touch()
    settings = load_settings()
    validate_output_path("--output", Path("other.csv"), settings)
    with pytest.raises(SettingsError, match="would overwrite"):
        validate_output_path("--output", Path("drop/a.csv"), settings)
