"""Fits by group."""

from eigenhouse.warehouse.schema.fits import VARIABLE, declare_result_table
from eigenhouse.warehouse.schema.history import CONGRUENCE, MODEL
from eigenhouse.warehouse.schema.pca import VARIANCE_SHARE
from eigenhouse.warehouse.schema.relations import DOUBLE, INTEGER, VARCHAR, Column

GROUP_NAME = Column("group_name", VARCHAR, "Value of the column that `by` names.")
COMPONENT = Column(
    "component", INTEGER, "Component number, or the number of the matching whole-sample factor."
)

GROUP_LOADINGS = declare_result_table(
    "group_loadings",
    "One row per model, group, component and variable, fitted to the group's rows alone.",
    MODEL,
    GROUP_NAME,
    COMPONENT,
    VARIABLE,
    Column("loading", DOUBLE, "Eigenvector weight for `pca`, rotated loading for `fa`."),
    Column("observations", INTEGER, "Number of active rows in the group."),
    VARIANCE_SHARE,
    key=("model", "group_name", "component", "variable"),
)

GROUP_CONGRUENCE = declare_result_table(
    "group_congruence",
    "One row per model, component and ordered pair of groups.",
    MODEL,
    GROUP_NAME,
    Column("other_group", VARCHAR, "Second group of the pair."),
    COMPONENT,
    CONGRUENCE,
    key=("model", "group_name", "other_group", "component"),
)

RELATIONS = (GROUP_LOADINGS, GROUP_CONGRUENCE)
