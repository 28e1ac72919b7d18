"""A complete model in one module: the range of each variable."""

import numpy as np

from eigenhouse.tasks.models.base import ModelOutput
from eigenhouse.tasks.models.tables import build_table
from eigenhouse.warehouse.schema.fits import VARIABLE, declare_result_table
from eigenhouse.warehouse.schema.relations import DOUBLE, Column

TOY_RANGES = declare_result_table(
    "toy_ranges", "One row per variable.", VARIABLE, Column("value_range", DOUBLE, "Maximum minus minimum.")
)


class ToyModel:
    tables = (TOY_RANGES,)

    def is_enabled(self, options, dataset):
        return True

    def fit(self, context):
        dataset, output = context.dataset, ModelOutput()
        ranges = np.ptp(dataset.values[dataset.active_rows], axis=0)
        output.add_rows(TOY_RANGES, build_table(variable=dataset.variable_names, value_range=ranges))
        return output
