"""The summary of clusters, groups and parametric curves."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from eigenhouse.text.blocks import Block
from eigenhouse.text.summary.layout import build_table_block
from eigenhouse.warehouse.results import FitResult


def summarize_clusters(result: FitResult) -> Iterator[Block]:
    if count := result.record.clusters:
        title = f"k-means: {count} chosen ({result.record.clusters_rule})."
        columns = ["clusters", "total_within_ss", "silhouette", "is_elbow"]
        yield build_table_block(title, result.tables["cluster_models"], columns)
        columns = ["cluster", "cluster_name", "size", "within_ss", "stability"]
        yield build_table_block("Clusters", result.tables["clusters"], columns)


def summarize_groups(result: FitResult) -> Iterator[Block]:
    if (pairs := result.tables.get("group_congruence")) is not None:
        frame = pairs.to_pandas().query("group_name != other_group").sort_values("congruence", key=abs)
        lowest = frame.drop_duplicates(["model", "component"]).sort_values(["model", "component"])
        columns = ["model", "component", "group_name", "other_group", "congruence"]
        title = "Lowest congruence between groups (0.95 and above: equivalent)"
        yield build_table_block(title, pa.Table.from_pandas(lowest), columns)


def summarize_curve_model(result: FitResult) -> Iterator[Block]:
    if (fits := result.tables.get("curve_model_fits")) is not None:
        [median_rmse_bp] = pc.quantile(fits["rmse_bp"]).to_pylist()
        title = f"Curve model on {len(fits):,} dates, with a median RMSE of {median_rmse_bp:.2f} bp. The last date:"
        columns = ["date", "model", "beta0", "beta1", "beta2", "beta3", "tau1", "tau2", "rmse_bp"]
        yield build_table_block(title, fits.slice(len(fits) - 1), columns)
