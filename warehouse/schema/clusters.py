"""k-means clustering."""

from eigenhouse.warehouse.schema.fits import OBSERVATION, VARIABLE, declare_result_table
from eigenhouse.warehouse.schema.relations import BOOLEAN, DOUBLE, INTEGER, VARCHAR, Column

CLUSTER = Column("cluster", INTEGER, "Cluster id, from 1. Ids are matched to the previous fit's centres.")
CLUSTER_NAME = Column(
    "cluster_name", VARCHAR, "Name generated from the cluster's most distinctive variables."
)
DISTANCE = Column("distance", DOUBLE, "Distance to the cluster's centre, in the clustered space.")

CLUSTER_MODELS = declare_result_table(
    "cluster_models",
    "One row per candidate number of clusters.",
    Column("clusters", INTEGER, "Number of clusters."),
    Column("total_within_ss", DOUBLE, "Total within-cluster sum of squares."),
    Column("silhouette", DOUBLE, "Mean silhouette width, -1 to 1."),
    Column("silhouette_error", DOUBLE, "Standard error of `silhouette` if sampled; 0 if exact."),
    Column("is_elbow", BOOLEAN, "Whether this is the elbow of the `total_within_ss` curve."),
    Column("is_chosen", BOOLEAN, "Whether the other cluster tables hold this model."),
    key=("clusters",),
)

CLUSTERS = declare_result_table(
    "clusters",
    "One row per cluster.",
    CLUSTER,
    CLUSTER_NAME,
    Column("size", INTEGER, "Number of active rows in the cluster."),
    Column("within_ss", DOUBLE, "Sum of the active rows' squared distances to the centre."),
    Column(
        "stability",
        DOUBLE,
        "Mean Jaccard similarity to the closest cluster of a `bootstrap` replicate. Above 0.75 is stable.",
    ),
    key=("cluster",),
    has_history=True,
)

CLUSTER_CENTERS = declare_result_table(
    "cluster_centers",
    "One row per cluster and active variable.",
    CLUSTER,
    VARIABLE,
    Column("center", DOUBLE, "Cluster mean, in the variable's unit."),
    Column("center_sd", DOUBLE, "`center` minus the overall mean, in standard deviations."),
    Column("v_test", DOUBLE, "`center` minus the overall mean, in standard errors; distinctive beyond ±2."),
    key=("cluster", "variable"),
    has_history=True,
)

CLUSTER_ASSIGNMENTS = declare_result_table(
    "cluster_assignments",
    "One row per scored observation. A supplementary row is assigned to the nearest centre.",
    OBSERVATION,
    CLUSTER,
    DISTANCE,
    key=("observation",),
)

RELATIONS = (CLUSTER_MODELS, CLUSTERS, CLUSTER_CENTERS, CLUSTER_ASSIGNMENTS)
