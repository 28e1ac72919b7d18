"""The commands as whole processes, the cookbook's queries and the Python API."""

import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import prince
import pyarrow as pa
import pyarrow.csv as arrow_csv
from sklearn.decomposition import PCA

import eigenhouse
from benchmarks.components import COMPONENT_COUNT, assert_equal_up_to_sign, describe_input
from benchmarks.generators import generate_values
from benchmarks.harness import SEED, Case, Measurement, draw_size, measure_call, measure_process
from eigenhouse.arrays import FloatArray
from eigenhouse.tasks.pipeline import status
from tests.shared_data import ROOT, SHARED_DATA_DIRECTORY
from tests.support import read_code_blocks

EIGENHOUSE_COMMAND = (sys.executable, "-m", "eigenhouse")
ANALYSE_COMMAND = (
    *EIGENHOUSE_COMMAND,
    "analyse",
    "table.csv",
    "--name",
    "table",
    "--components",
    str(COMPONENT_COUNT),
)
DATABASE_PATH = Path("data/warehouse.duckdb")
REAL_FILES = {
    "treasury": "treasury/history_1990_2026.csv",
    "jse": "reference/SA_Indexes.rda",
    "spotify": "spotify/tables/tidytuesday_spotify_songs.csv.gz",
}
STATUS_QUERIES = (
    status.DATASETS_QUERY,
    status.LAST_RUNS_QUERY,
    status.ANALYSES_QUERY,
    status.REJECTED_ROWS_QUERY,
    "FROM artist_coverage ORDER BY requested",
)
DUCKDB_SCRIPT = """
import sys, duckdb
connection = duckdb.connect("data/warehouse.duckdb", read_only=True)
for query in sys.argv[1:]:
    print(connection.execute(query).fetchall())
"""


def generate_frame(row_count: int, column_count: int) -> pd.DataFrame:
    """Return synthetic values, rounded to six decimals, in columns x0, x1, ..."""
    return pd.DataFrame(generate_values(row_count, column_count).round(6)).add_prefix("x")


def measure_storing_command(directory: Path, query: str, *command: str | Path) -> Measurement:
    """Measure `command` on an empty data directory. The result is that of `query` on the file that it wrote."""
    shutil.rmtree(directory / DATABASE_PATH.parent, ignore_errors=True)
    (directory / DATABASE_PATH.parent).mkdir()
    measurement = measure_process(directory, *command)
    with duckdb.connect(directory / DATABASE_PATH, read_only=True) as connection:
        return measurement._replace(result=np.array(connection.execute(query).fetchall()))


def build_peer_command(script_name: str, *arguments: str) -> tuple[str | Path, ...]:
    """Return the command that runs a peer script on table.csv."""
    return sys.executable, Path(__file__).with_name(script_name), "table.csv", DATABASE_PATH, *arguments


def build_analyse_case(directory: Path, frame: pd.DataFrame, target_ratio: float = 2) -> Case:
    """Compare `analyse` with the peer scripts on a CSV file, by one row's stored scores."""
    arrow_csv.write_csv(pa.Table.from_pandas(frame), directory / "table.csv")
    query = "SELECT score FROM pca_scores WHERE observation::VARCHAR = '7' ORDER BY component"
    measure_command = partial(measure_storing_command, directory, query)
    return Case(
        f"`analyse`, whole process, {describe_input(frame.to_numpy(), 'synthetic')} CSV",
        partial(measure_command, *ANALYSE_COMMAND),
        {
            "Polars script": partial(measure_command, *build_peer_command("peer_lean_script.py")),
            "scikit-learn script": partial(measure_command, *build_peer_command("peer_script.py", "pyarrow")),
        },
        assert_equal_up_to_sign,
        target_ratio,
    )


def build_cluster_case(directory: Path, row_count: int, column_count: int, cluster_count: int = 5) -> Case:
    """Compare `analyse --clusters` with a scikit-learn script on overlapping clusters, by the sum of squares."""
    generator = np.random.default_rng(SEED)
    centers = generator.normal(scale=generator.uniform(0.3, 0.6), size=(cluster_count, column_count))
    labels = generator.choice(cluster_count, row_count, p=generator.dirichlet([5] * cluster_count))
    values = (centers[labels] + generator.normal(size=(row_count, column_count))).round(6)
    arrow_csv.write_csv(pa.Table.from_pandas(pd.DataFrame(values).add_prefix("x")), directory / "table.csv")
    measure_command = partial(
        measure_storing_command, directory, "SELECT total_within_ss FROM cluster_models"
    )

    def check_results(actual: FloatArray, expected: FloatArray) -> None:
        assert actual.item() <= 1.001 * expected.item()

    return Case(
        f"`analyse --clusters {cluster_count}`, whole process, overlapping {describe_input(values, 'synthetic')} CSV",
        partial(measure_command, *ANALYSE_COMMAND, "--clusters", str(cluster_count)),
        {
            "scikit-learn script": partial(
                measure_command, *build_peer_command("peer_cluster_script.py", str(cluster_count))
            )
        },
        check_results,
    )


def build_api_case(frame: pd.DataFrame) -> Case:
    """Compare the Python API with scikit-learn and prince, by the first row's scores."""
    return Case(
        f"Python `analyse(frame).scores`, {describe_input(frame.to_numpy(), 'synthetic')}",
        lambda: eigenhouse.analyse(frame, components=COMPONENT_COUNT, scale=False).scores.iloc[0].to_numpy(),
        {
            "scikit-learn": lambda: (
                PCA(COMPONENT_COUNT, svd_solver="covariance_eigh").fit_transform(frame)[0].copy()
            ),
            "prince": lambda: (
                prince.PCA(n_components=COMPONENT_COUNT, rescale_with_std=False)
                .fit_transform(frame)
                .to_numpy()[0]
            ),
        },
        assert_equal_up_to_sign,
        target_ratio=1,
    )


def build_read_case(directory: Path, frame: pd.DataFrame) -> Case:
    """Compare `eigenhouse.read` with pandas on a clean CSV file, by every value."""
    path = directory / "table.csv"
    arrow_csv.write_csv(pa.Table.from_pandas(frame), path)
    return Case(
        f"Python `read`, {describe_input(frame.to_numpy(), 'synthetic')} CSV",
        partial(eigenhouse.read, path),
        {"pandas": partial(pd.read_csv, path)},
        pd.testing.assert_frame_equal,
        target_ratio=1,
    )


def generate_read_only_cases(directory: Path) -> Iterator[Case]:
    """Yield `sql`, `status` and `--help`, which may take twice as long as the same queries in a duckdb script."""
    query = read_code_blocks(ROOT / "docs/cookbook.md", "sql")[0]
    for argv, queries in (
        (["sql", query], [query]),
        (["status"], STATUS_QUERIES),
        (["--help"], ["SELECT 1"]),
    ):
        yield Case(
            f"`{argv[0]}`, whole process",
            partial(measure_process, directory, *EIGENHOUSE_COMMAND, *argv),
            {
                "Python with duckdb": partial(
                    measure_process, directory, sys.executable, "-c", DUCKDB_SCRIPT, *queries
                )
            },
            target_ratio=0.5,
        )


def generate_cookbook_cases(directory: Path) -> Iterator[Case]:
    """Yield a case per cookbook query. Each call reopens the file, so DuckDB caches nothing."""

    def measure_query(query: str) -> Measurement:
        with duckdb.connect(directory / DATABASE_PATH, read_only=True) as connection:
            return measure_call(lambda: connection.execute(query).fetchall())

    for number, query in enumerate(read_code_blocks(ROOT / "docs/cookbook.md", "sql"), 1):
        yield Case(
            f"Cookbook question {number}",
            partial(measure_query, query),
            limit_seconds=0.2 if "book_" in query or "_screen" in query or "bond_dv01" in query else 0.1,
        )


def build_import_case(directory: Path, source: str) -> Case:
    """Time the import of `source`'s real file into an empty home, including the fits."""

    def measure_import() -> Measurement:
        shutil.rmtree(directory / source, ignore_errors=True)
        path = SHARED_DATA_DIRECTORY / REAL_FILES[source]
        return measure_process(directory, *EIGENHOUSE_COMMAND, "import", source, path, "--home", source)

    return Case(f"`import {source}` with all fits, {Path(REAL_FILES[source]).name}", measure_import)


def import_real_files(directory: Path) -> None:
    """Import every file of `REAL_FILES` into the default home in `directory`."""
    for source, name in REAL_FILES.items():
        measure_process(directory, *EIGENHOUSE_COMMAND, "import", source, SHARED_DATA_DIRECTORY / name)


def generate_cases(sizes: Sequence[int]) -> Iterator[Case]:
    """Yield the cases for each multiple of the base input size."""
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        for size in sizes:
            yield build_analyse_case(directory, generate_frame(draw_size(10_000) * size, draw_size(12)), 1.5)
        yield build_analyse_case(directory, generate_frame(draw_size(20_000), draw_size(400)), 1)
        yield build_cluster_case(directory, draw_size(400_000), draw_size(17))
        for size in sizes:
            frame = generate_frame(draw_size(10_000) * size, draw_size(12))
            yield build_api_case(frame)
            yield build_read_case(directory, frame)
        if SHARED_DATA_DIRECTORY.exists():
            shutil.rmtree(directory / "data", ignore_errors=True)
            import_real_files(directory)
            yield from generate_read_only_cases(directory)
            yield from generate_cookbook_cases(directory)
            yield from (build_import_case(directory, source) for source in REAL_FILES)
