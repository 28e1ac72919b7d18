"""After SIGKILL or a full disk, the warehouse opens, each analysis is atomic, and the next run completes it."""

import multiprocessing
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from eigenhouse.cli.main import main
from eigenhouse.tasks.demo.generators import generate_yield_history
from tests.support import (
    build_config_enabling,
    import_yields,
    query_rows,
    render_year_csv,
    run_cli,
    run_cli_checked,
    use_home,
    write_config,
)

pytestmark = pytest.mark.slow

HISTORY = generate_yield_history(end="2020-06-30")
IMPORT_ARGUMENTS = ["import", "treasury", "new.csv"]
CHECKSUM_EXPRESSIONS = {
    "fits WHERE is_current": "rows_used",
    "pca_components": "eigenvalue",
    "pca_loadings": "abs(weight)",
    "pca_scores": "abs(score)",
    "analysis_observations": "mahalanobis_d2",
    "pca_rolling_loadings": "abs(weight)",
}
# Preloaded in the fork server, so that the kill times fall within the work and not within imports.
PRELOADED_MODULES = [
    __name__,
    "duckdb",
    "pandas",
    "scipy.special",
    "eigenhouse.tasks.pipeline.fit",
    "eigenhouse.tasks.sources.treasury.parse",
    "eigenhouse.warehouse.transaction",
]


def read_checksums():
    """Return checksums of each analysis's rows in each table, and of the yields."""
    queries = [
        f"SELECT analysis, '{table}', count(*), round(sum({expression}), 5) FROM {table} GROUP BY analysis"
        for table, expression in CHECKSUM_EXPRESSIONS.items()
    ]
    queries.append("SELECT 'yields', '', count(*), round(sum(yield_pct), 5) FROM treasury_yields")
    checksums = {}
    for name, *checksum in sorted(query_rows(" UNION ALL ".join(queries))):
        checksums.setdefault(name, []).append(checksum)
    return checksums


@pytest.fixture
def expected_checksums(settings, tmp_path):
    """The checksums before and after an uninterrupted import."""
    write_config(build_config_enabling("yield_levels", "yield_changes"))
    import_yields(HISTORY.head(300))
    old_checksums = read_checksums()
    Path("new.csv").write_bytes(render_year_csv(HISTORY))
    with use_home(shutil.copytree(settings.paths.root, tmp_path / "clean")):
        run_cli_checked(*IMPORT_ARGUMENTS)
        return old_checksums, read_checksums()


def assert_atomic_and_recover(old_checksums, new_checksums):
    """Check the state that a crash left and that a rerun completes it. Return the crash's checksums."""
    checksums = read_checksums()
    assert checksums.keys() == old_checksums.keys()
    for name, checksum in checksums.items():
        assert checksum in (old_checksums[name], new_checksums[name])
    run_cli_checked(*IMPORT_ARGUMENTS)
    assert read_checksums() == new_checksums
    assert run_cli("status").exit_code == 0
    return checksums


def run_import_in_child(directory, environment, sender):
    os.chdir(directory)
    os.environ.update(environment)
    sender.send(None)
    main(IMPORT_ARGUMENTS)


@pytest.mark.parametrize("seed", [1, 2])
def test_sigkill_at_25_seeded_times(expected_checksums, settings, tmp_path, seed):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED_MODULES)

    def run_import(timeout_seconds):
        receiver, sender = context.Pipe()
        child = context.Process(target=run_import_in_child, args=(tmp_path, dict(os.environ), sender))
        child.start()
        receiver.recv()
        start_time = time.monotonic()
        child.join(timeout_seconds)
        child.kill()
        child.join()
        return time.monotonic() - start_time

    with use_home(shutil.copytree(settings.paths.root, tmp_path / "timed")):
        duration_seconds = run_import(120)
    generator = random.Random(seed)
    interrupted_count = 0
    for step in range(25):
        with use_home(home := shutil.copytree(settings.paths.root, tmp_path / "killed")):
            run_import(duration_seconds * (step + generator.random()) / 25)
            assert_atomic_and_recover(*expected_checksums)
            interrupted_count += len(query_rows("FROM runs WHERE outcome = 'interrupted'"))
        shutil.rmtree(home)
    assert interrupted_count > 0


@pytest.mark.parametrize("limit_kilobytes", [1, 200, 2000])
def test_file_size_limit(expected_checksums, limit_kilobytes):
    script = f"""
import resource, sys
from eigenhouse.cli.main import main
resource.setrlimit(resource.RLIMIT_FSIZE, ({limit_kilobytes * 1024},) * 2)
sys.exit(main({IMPORT_ARGUMENTS}))"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "Traceback" not in result.stderr
    checksums = assert_atomic_and_recover(*expected_checksums)
    assert (result.returncode == 0) == (checksums == expected_checksums[1]), result.stderr


@pytest.mark.parametrize("free_kilobytes", [0, 150, 700])
def test_full_disk(expected_checksums, settings, tmp_path, free_kilobytes):
    mount_point = tmp_path / "disk"
    mount_point.mkdir()
    mount_command = ["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", mount_point]
    if subprocess.run(mount_command, capture_output=True).returncode:
        pytest.skip("needs permission to mount a small tmpfs")
    try:
        with use_home(shutil.copytree(settings.paths.root, mount_point / "home")):
            filler_path = mount_point / "filler"
            filler_path.write_bytes(bytes(shutil.disk_usage(mount_point).free - free_kilobytes * 1024))
            result = run_cli(*IMPORT_ARGUMENTS)
            assert "Unexpected" not in result.stderr
            filler_path.unlink()
            checksums = assert_atomic_and_recover(*expected_checksums)
            assert (result.exit_code == 0) == (checksums == expected_checksums[1]), result.stderr
            assert free_kilobytes or "No space left" in result.stderr
    finally:
        subprocess.run(["umount", "--lazy", mount_point], check=True)
