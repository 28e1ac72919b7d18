"""A `StoredFit` built in memory equals one read from the warehouse."""

from dataclasses import replace

import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from eigenhouse.configs.analysis import AdHocOptions
from eigenhouse.tasks.models.job import create_fit_job
from eigenhouse.tasks.models.stored_fit import build_stored_fit, read_stored_fit
from eigenhouse.tasks.preprocessing.inputs import read_frame
from eigenhouse.warehouse.memory import InMemoryFit
from eigenhouse.warehouse.results import read_current_fits
from tests.support import make_factor_table

ARRAY_FIELDS = (
    "mean",
    "sd",
    "scale",
    "weights",
    "rotated_loadings",
    "factor_score_weights",
    "cluster_centers",
)
ALIASES = pa.table({"alias": ["1", "1b"], "observation": ["1", "1"]})


@pytest.mark.parametrize(
    ("keywords", "aliases", "assignment_count"),
    [
        ({}, None, 0),
        ({"factors": 2, "clusters": 3, "rotate_components": "promax", "cap": 3.0}, None, 200),
        ({"clusters": 2}, ALIASES, 201),
    ],
)
def test_in_memory_fit_equals_stored_fit(keywords, aliases, assignment_count):
    options = AdHocOptions(name="test", **keywords)
    analysis_input = replace(read_frame(make_factor_table().iloc[:, ::-1], options), aliases=aliases)
    job = create_fit_job("test", options, lambda _: analysis_input, None)
    result = job.fit()
    connection = InMemoryFit("test", result).connection
    expected = read_stored_fit(connection, read_current_fits(connection)["test"])
    actual = build_stored_fit("test", result)

    assert actual.variable_names == expected.variable_names == list("fedcba")
    assert actual.record.fit_id == expected.record.fit_id
    assert actual.options == expected.options
    assert actual.options.cap == options.cap
    assert_array_equal(actual.weights, job.context.pca.weights)
    for field in ARRAY_FIELDS:
        assert_array_equal(getattr(actual, field), getattr(expected, field), strict=True)
    assert actual.factor_loadings.keys() == expected.factor_loadings.keys()
    for factor_count, loadings in actual.factor_loadings.items():
        assert_array_equal(loadings, expected.factor_loadings[factor_count], strict=True)
    assert len(actual.cluster_assignments) == assignment_count
    assert actual.cluster_assignments.sort_by("alias") == expected.cluster_assignments.sort_by("alias")
