"""k-means: the selection of k, the clusters and their names, and reassignments since the previous fit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eigenhouse.arrays import FloatArray, IntArray
from eigenhouse.errors import FitError, TooFewRowsError
from eigenhouse.progress import track_progress
from eigenhouse.tasks.models.base import ModelOutput
from eigenhouse.tasks.models.context import FitContext, ScoringContext
from eigenhouse.tasks.models.tables import build_long_table, build_ordinals, build_table
from eigenhouse.tasks.stats.cluster.kmeans import (
    KMeansFit,
    find_elbow_cluster_count,
    fit_kmeans,
    match_clusters,
)
from eigenhouse.tasks.stats.cluster.shuffle import shuffle_rows
from eigenhouse.tasks.stats.cluster.silhouette import compute_silhouettes
from eigenhouse.tasks.stats.cluster.stability import compute_stability
from eigenhouse.tasks.stats.cluster.structure import has_cluster_structure
from eigenhouse.tasks.stats.groups import compare_groups
from eigenhouse.tasks.stats.resampling import create_resampler
from eigenhouse.tasks.stats.sampling import hash_rows
from eigenhouse.warehouse.schema.clusters import (
    CLUSTER_ASSIGNMENTS,
    CLUSTER_CENTERS,
    CLUSTER_MODELS,
    CLUSTERS,
)
from eigenhouse.warehouse.schema.history import CLUSTER_MOVES

TABLES = (CLUSTER_MODELS, CLUSTERS, CLUSTER_CENTERS, CLUSTER_ASSIGNMENTS, CLUSTER_MOVES)

DEFAULT_MAX_CLUSTERS = 8
# A cluster is named after its most distinctive variables, if they exceed both thresholds.
MAX_NAME_TERMS = 2
NAME_V_TEST_THRESHOLD = 2
NAME_OFFSET_THRESHOLD_SD = 0.2


@dataclass(frozen=True)
class _ActiveRows:
    """The active rows in the clustered space, with the `keys` and `weights` (mean 1) of `fit_kmeans`."""

    points: FloatArray
    keys: FloatArray
    weights: FloatArray | None


def fit_model(context: FitContext) -> ModelOutput:
    """Cluster the active rows, and assign each supplementary row to its nearest center.

    Cluster ids follow the centers of the previous fit.

    Raises:
        FitError: `clusters` or `max_clusters` is invalid for the dataset.
    """
    pca, dataset, options, previous = context.pca, context.dataset, context.options, context.previous
    active_rows, output = dataset.active_among_scored, ModelOutput()
    values = context.scored_values
    if pca.is_pairwise:
        values = np.where(np.isnan(values), pca.center, values)
    points = context.scores if options.cluster_on == "scores" else _to_points(context, values)
    hashed_values, weights = values[active_rows], dataset.row_weights
    if weights is not None:
        weights = weights[dataset.active_rows]
        hashed_values, weights = np.column_stack([hashed_values, weights]), weights / weights.mean()
    active = _ActiveRows(points[active_rows], hash_rows(hashed_values, options.seed), weights)
    previous_centers = (
        previous.align_rows(previous.cluster_centers, dataset.variable_names, fill_value=np.nan)
        if previous
        else None
    )
    is_comparable = previous_centers is not None and not np.isnan(previous_centers).any()
    fit = _select_clustering(
        output, context, active, _to_points(context, previous_centers.T) if is_comparable else None
    )
    groups = compare_groups(fit.labels, values[active_rows], weights)
    if previous_centers is not None:
        is_shared = ~np.isnan(previous_centers[:, 0])
        fit = fit.assign_ids(
            match_clusters(
                (previous_centers.T / pca.scale)[:, is_shared], (groups.means / pca.scale)[:, is_shared]
            )
        )
        groups = compare_groups(fit.labels, values[active_rows], weights)
    labels, distances = fit.labels, fit.distances
    if not isinstance(active_rows, slice):
        labels, distances = _assign_nearest_centers(points, fit.centers)
        labels[active_rows], distances[active_rows] = fit.labels, fit.distances

    cluster_ids = build_ordinals(len(fit.sizes))
    offsets_sd = (groups.means - pca.center) / pca.moments.sd
    names = [
        _build_cluster_name(context, cluster_offsets, v_tests)
        for cluster_offsets, v_tests in zip(offsets_sd, groups.v_tests, strict=True)
    ]
    output.add_rows(
        CLUSTERS,
        build_table(
            cluster=cluster_ids,
            cluster_name=names,
            size=fit.sizes,
            within_ss=fit.within_ss,
            stability=_bootstrap_clusters(context, active, fit)
            if options.bootstrap and len(fit.sizes) > 1
            else None,
        ),
    )
    output.add_rows(
        CLUSTER_CENTERS,
        build_long_table(
            {"variable": dataset.variable_names},
            {"cluster": cluster_ids},
            center=groups.means.T,
            center_sd=offsets_sd.T,
            v_test=groups.v_tests.T,
        ),
    )
    assignments = build_table(observation=dataset.scored_ids, cluster=cluster_ids[labels], distance=distances)
    output.add_rows(CLUSTER_ASSIGNMENTS, assignments)
    if previous and previous_centers is not None:
        output.add_rows(
            CLUSTER_MOVES, _find_moves(assignments, previous.cluster_assignments, dataset.aliases)
        )
    return output


def score_rows(context: ScoringContext) -> ModelOutput:
    """Assign each new row to the reference's nearest center, in the space that the reference clustered."""
    reference, output = context.reference, ModelOutput()
    centers = (reference.cluster_centers.T - reference.mean) / reference.scale
    if reference.options.cluster_on == "scores":
        labels, distances = _assign_nearest_centers(context.scores, centers @ context.weights)
    else:
        labels, distances = _assign_nearest_centers(context.scaled_values, centers)
    output.add_rows(
        CLUSTER_ASSIGNMENTS,
        build_table(observation=context.dataset.scored_ids, cluster=labels + 1, distance=distances),
    )
    return output


def _assign_nearest_centers(points: FloatArray, centers: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return the index of each point's nearest center, and its Euclidean distance."""
    distances = np.column_stack([np.linalg.norm(points - center, axis=1) for center in centers])
    return distances.argmin(axis=1), distances.min(axis=1)


def _to_points(context: FitContext, values: FloatArray) -> FloatArray:
    """Convert `values` (rows, variables) to the clustered space."""
    if context.options.cluster_on == "scores":
        return context.pca.compute_scores(values, context.component_count)
    points = np.subtract(values, context.pca.center, order="C")
    points /= context.pca.scale
    return points


def _select_clustering(
    output: ModelOutput, context: FitContext, active: _ActiveRows, previous_centers: FloatArray | None
) -> KMeansFit:
    """Fit each candidate k, add the comparison to `output`, and return the chosen fit."""
    options, points = context.options, active.points
    is_auto = options.clusters == "auto"
    required_count = 2 if options.clusters == "auto" else options.clusters
    max_count = options.max_clusters or (DEFAULT_MAX_CLUSTERS if is_auto else 0)
    if max_count and max_count < 2:
        raise FitError(f"`max_clusters` must be at least 2, not {max_count}.")

    def fit_count(count: int) -> KMeansFit:
        return fit_kmeans(
            points,
            count,
            seed=options.seed,
            keys=active.keys,
            row_weights=active.weights,
            previous_centers=previous_centers,
        )

    counts = dict.fromkeys([required_count, *range(2, min(max_count, len(points) - 1) + 1)])
    fits = {}
    with track_progress("Cluster counts", len(counts)) as advance:
        for count in counts:
            try:
                fits[count] = fit_count(count)
            except TooFewRowsError:
                if not fits:
                    raise
                break
            advance(1)
    comparable_fits = {count: fits[count] for count in sorted(fits) if count > 1}
    labelings = [fit.labels for fit in comparable_fits.values()]
    estimates = (
        compute_silhouettes(
            points, labelings, seed=options.seed, keys=active.keys, row_weights=active.weights
        )
        if labelings
        else []
    )
    silhouette_by_count = dict(zip(comparable_fits, estimates, strict=True))
    if not is_auto:
        chosen_count, rule = required_count, "stated"
    elif _has_structure(context, active, labelings):
        chosen_count = max(silhouette_by_count, key=lambda count: silhouette_by_count[count].mean)
        rule = "silhouette"
    else:
        output.notes.append(
            f"There is no cluster structure: no partition into at most {max(fits)} clusters has a significant "
            "density minimum between two of them. Set `clusters` to a number to partition the rows anyway."
        )
        chosen_count, rule, fits[1] = 1, "no structure", fit_count(1)
    elbow_candidates = {count: fit for count, fit in comparable_fits.items() if count <= max_count}
    elbow_count = find_elbow_cluster_count(elbow_candidates) if len(elbow_candidates) > 1 else None
    output.fit_fields.update(clusters=chosen_count, clusters_rule=rule)
    for count, fit in sorted(fits.items()):
        silhouette = silhouette_by_count.get(count)
        output.add_rows(
            CLUSTER_MODELS,
            build_table(
                clusters=count,
                total_within_ss=fit.total_within_ss,
                silhouette=silhouette.mean if silhouette else None,
                silhouette_error=silhouette.standard_error if silhouette else None,
                is_elbow=count == elbow_count,
                is_chosen=count == chosen_count,
            ),
        )
    return fits[chosen_count]


def _has_structure(context: FitContext, active: _ActiveRows, labelings: list[IntArray]) -> bool:
    """Return whether the observed values, not the imputed ones, have clusters."""
    dataset, seed = context.observed_dataset, context.options.seed
    order, _ = shuffle_rows(active.points, seed, active.keys)
    values = dataset.values[dataset.active_rows]
    return has_cluster_structure(values, labelings, partial(_to_points, context), order, seed)


def _bootstrap_clusters(context: FitContext, active: _ActiveRows, fit: KMeansFit) -> FloatArray:
    options = context.options
    resampler = create_resampler(
        active.keys[:, None], seed=options.seed, is_ordered=context.dataset.dates is not None
    )

    def iter_samples() -> Iterator[IntArray]:
        with track_progress("Cluster stability", options.bootstrap) as advance:
            for replicate in range(options.bootstrap):
                yield resampler.draw_indices(replicate)
                advance(1)

    return compute_stability(
        active.points,
        fit.labels,
        iter_samples(),
        seed=options.seed,
        keys=active.keys,
        row_weights=active.weights,
    )


def _build_cluster_name(context: FitContext, offsets_sd: FloatArray, v_tests: FloatArray) -> str:
    terms = []
    for index in np.argsort(-np.abs(offsets_sd), kind="stable")[:MAX_NAME_TERMS]:
        if abs(v_tests[index]) > NAME_V_TEST_THRESHOLD and abs(offsets_sd[index]) > NAME_OFFSET_THRESHOLD_SD:
            variable = context.dataset.variable_names[index]
            low_and_high_terms = context.options.words.get(variable) or (
                f"low {variable}",
                f"high {variable}",
            )
            terms.append(low_and_high_terms[-1 if offsets_sd[index] > 0 else 0])
    return ", ".join(terms) or "nothing stands out"


def _find_moves(assignments: pa.Table, previous_assignments: pa.Table, aliases: pa.Table | None) -> pa.Table:
    """Return the observations whose cluster changed.

    The id that represents an observation can change between fits, so they are joined on all of its aliases.
    """
    if aliases:
        previous_assignments = (
            previous_assignments.join(aliases, "alias", join_type="inner")
            .group_by("observation")
            .aggregate([("cluster", "min")])
        )
    previous_assignments = previous_assignments.rename_columns(["observation", "previous_cluster"])
    joined = assignments.drop_columns("distance").join(previous_assignments, "observation", join_type="inner")
    return joined.filter(pc.field("cluster") != pc.field("previous_cluster")).sort_by("observation")
