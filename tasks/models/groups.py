"""Refits the loadings on each group of the column `by`, and compares them by Tucker's congruence."""

import numpy as np
lazy import pandas as pd

from eigenhouse.errors import FitError
from eigenhouse.tasks.models.base import ModelOutput
from eigenhouse.tasks.models.context import FitContext
from eigenhouse.tasks.models.subsets import Subset, SubsetComparison
from eigenhouse.tasks.preprocessing.dataset import to_text_array
from eigenhouse.warehouse.schema.groups import GROUP_CONGRUENCE, GROUP_LOADINGS

TABLES = (GROUP_LOADINGS, GROUP_CONGRUENCE)

MAX_GROUP_COUNT = 200


def fit_model(context: FitContext) -> ModelOutput:
    """Fit each group as a separate analysis would, with the whole sample's numbers of components and factors.

    Raises:
        FitError: The active rows have fewer than 2 or more than `MAX_GROUP_COUNT` groups, or none can be fitted.
    """
    dataset, name = context.dataset, context.dataset.roles.group
    if name not in dataset.labels:
        raise FitError(f"`by` names {context.options.by!r}, which is excluded. Remove it from `exclude`.")
    codes, levels = pd.factorize(dataset.labels[name].iloc[dataset.active_rows], sort=True)
    if not 2 <= len(levels) <= MAX_GROUP_COUNT:
        raise FitError(f"`by` requires 2 to {MAX_GROUP_COUNT} groups, but {name!r} has {len(levels):,}.")
    boundaries = np.bincount(codes + 1).cumsum()[:-1]
    ungrouped_rows, *group_rows = np.split(np.argsort(codes, kind="stable"), boundaries)
    comparison = SubsetComparison("group", "group_name", *TABLES, constant_columns={}, reimpute=True)
    output = comparison.compare_subsets(
        context, map(Subset, to_text_array(pd.Index(levels)).to_pylist(), group_rows, strict=True)
    )
    if not output.table_parts:
        raise FitError(f"No group of `by` can be fitted. {output.notes[0]}")
    if len(ungrouped_rows):
        output.notes.append(f"Rows in no group because {name} is missing: {len(ungrouped_rows):,}.")
    return output
