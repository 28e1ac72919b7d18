"""The contract between `FitJob`, the registry and the models."""

import subprocess
import sys

import pandas as pd
import pytest

from eigenhouse.configs.analysis import Options
from eigenhouse.tasks.models.job import create_fit_job
from eigenhouse.tasks.models.registry import MODELS
from eigenhouse.tasks.preprocessing.inputs import read_frame
from tests.support import make_factor_table

EVERY_MODEL_OPTIONS = Options(
    factors=2,
    confirm={"one": ["1Y", "2Y", "3Y"], "two": ["5Y", "7Y"]},
    target="f",
    bootstrap=10,
    by="parity",
    curve_model="nelson-siegel",
    yield_type="zero",
    compounding="continuous",
    unit="percent",
    clusters=2,
    rolling="window",
    window=380,
    rotate_components="varimax",
)
LAZY_IMPORT_SCRIPT = """
import sys
import numpy as np, pandas as pd
import eigenhouse
repr(eigenhouse.analyse(pd.DataFrame(np.random.default_rng(0).normal(size=(20, 4)))))
print(*sys.modules)
"""


def create_job(options):
    frame = make_factor_table(400).set_axis(pd.date_range("2020-01-01", periods=400))
    frame = (
        frame.set_axis(["1Y", "2Y", "3Y", "5Y", "7Y", "f"], axis=1)
        .add(5)
        .assign(parity=["even", "odd"] * 200)
    )
    return create_fit_job("test", options, lambda options: read_frame(frame, options), None)


@pytest.mark.parametrize("name", MODELS)
def test_model_writes_only_declared_tables_and_columns(name):
    job, model = create_job(EVERY_MODEL_OPTIONS), MODELS[name]
    declarations = job.fit().declarations
    assert model.is_enabled(job.options, job.dataset)
    assert all(table in declarations for table in model.tables)
    declared_columns = {table.name: set(table.column_names) for table in model.tables}
    tables = model.fit(job.context).concat_tables()
    assert tables
    for table_name, rows in tables.items():
        assert set(rows.column_names) <= declared_columns[table_name]
        [key] = (list(table.key[1:]) for table in model.tables if table.name == table_name)
        key = [name for name in key if name in rows.column_names]  # an absent column is null
        assert len(rows) == (len(rows.group_by(key).aggregate([])) if key else 1), table_name


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (Options(), True),
        (Options(components=3, scale=False), True),
        (Options(clusters=2), False),
        (Options(target="f"), False),
        (Options(rotate_components="varimax"), False),
    ],
)
def test_only_plain_pca_is_deferrable(options, expected):
    assert create_job(options).is_deferrable is expected


@pytest.mark.slow
def test_disabled_models_are_not_imported():
    modules = subprocess.check_output([sys.executable, "-c", LAZY_IMPORT_SCRIPT], text=True).split()
    imported_models = [name for name in MODELS if f"eigenhouse.tasks.models.{name}" in modules]
    assert imported_models == ["pca", "input_summary", "descriptions"]
