"""The contents of the wheel."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.r_reference import get_reference_path
from tests.shared_data import ROOT

SOURCE_DIRECTORIES = ("eigenhouse", "flows", "tasks", "warehouse", "configs")


@pytest.mark.slow
def test_wheel_contains_every_file_and_runs_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for directory in SOURCE_DIRECTORIES:
        shutil.copytree(ROOT / directory, source / directory, True, shutil.ignore_patterns("__pycache__"))
    expected = {
        str(path.relative_to(source)).removeprefix("eigenhouse/")
        for path in source.rglob("*")
        if path.is_file()
    }
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", source], check=True, capture_output=True)
    [wheel] = source.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
        actual = {
            name.removeprefix("eigenhouse/") for name in archive.namelist() if ".dist-info/" not in name
        }
    assert actual == expected
    script = "import sys, eigenhouse.cli.main as cli; print(cli.__file__); sys.exit(cli.main())"
    arguments = ["analyse", get_reference_path("iris", "csv"), "--name", "iris", "--report", "iris.html"]
    environment = os.environ | {"PYTHONPATH": str(site)}
    process = subprocess.run(
        [sys.executable, "-c", script, *arguments], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert process.stdout.startswith(str(site))
    assert "Petal.Length" in (tmp_path / "iris.html").read_text()
