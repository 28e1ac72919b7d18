"""Hartigan's local search for k-means, vectorised over many independent runs."""

from dataclasses import dataclass

import numpy as np

from eigenhouse.arrays import BoolArray, FloatArray, IntArray
from eigenhouse.tasks.stats.cluster.points import Points, compute_squared_distances

MAX_ITERATIONS = 1000
MAX_STALLS = 5
# A run trails if this many iterations at its last gain would leave it this share above the best sum of squares.
CATCH_UP_ITERATIONS = 6
TRAILING_SHARE = 2e-4
MAX_DIRECT_POINTS = 8000  # with more points, only those near a cluster boundary are iterated on
BOUNDARY_SHARE = 0.12
BOUNDARY_TOLERANCE = 0.03  # relative to the gain of the first iteration on the boundary points
MOMENTUM = 0.8  # the multiple of a centre's last step by which it is extrapolated
ROUNDING_TOLERANCE = 1e-15
MIN_RELATIVE_GAIN = 5e-7  # of a move, so that rounding error breaks no tie


@dataclass(frozen=True)
class Partitions:
    """One partition per run: `labels` (r, n), and `sums` (r, k, p + 1), whose last column is the sizes."""

    labels: IntArray
    sums: FloatArray

    @property
    def centers(self) -> FloatArray:
        """The cluster means (r, k, p)."""
        return _compute_centers(self.sums)

    def compute_within_ss(self, points: Points) -> FloatArray:
        """Return each run's within-cluster sum of squares (r,)."""
        return points.total_ss - _compute_between_ss(self.sums, self.centers)


def optimize_from_centers(
    points: Points, centers: FloatArray, tolerance: float = 0, *, stop_trailing: bool = False
) -> Partitions:
    """Assign the points to each run's initial `centers` (r, k, p), and move them until none gains.

    A run also stops when an iteration gains at most `tolerance` times the lowest initial within-cluster sum
    of squares and, with `stop_trailing`, when it gains too slowly to reach the best run.
    """
    partitions = _assign_points(points, centers)
    min_gain = tolerance * float(partitions.compute_within_ss(points).min()) if tolerance else 0
    if len(points) <= MAX_DIRECT_POINTS:
        _optimize_all_points(points, partitions, min_gain, stop_trailing)
    else:
        for labels, sums in zip(partitions.labels[:, None], partitions.sums[:, None], strict=True):
            _optimize_boundary_points(points, labels, sums, min_gain)
    return partitions


def _assign_points(points: Points, centers: FloatArray) -> Partitions:
    """Assign every point to the nearest of each run's `centers` (r, k, p)."""
    run_count, cluster_count, variable_count = centers.shape
    clusters = np.arange(cluster_count, dtype=np.uint8)[:, None]
    labels = np.empty((run_count, len(points)), dtype=np.intp)
    sums = np.zeros((run_count * cluster_count, variable_count + 1))
    for rows, chunk in points.iter_chunks(len(sums) + variable_count):
        distances = compute_squared_distances(chunk, centers)
        is_nearest = distances == distances.min(axis=1, keepdims=True)
        labels[:, rows] = chunk_labels = (is_nearest.view(np.uint8) * clusters).max(axis=1)
        is_member = (chunk_labels[:, None] == clusters).reshape(len(sums), -1)
        sums += is_member.astype(float) @ chunk.summands.astype(float).T
    return Partitions(labels, sums.reshape(run_count, cluster_count, -1))


def _optimize_all_points(
    points: Points, partitions: Partitions, min_gain: float, stop_trailing: bool = False
) -> None:
    """Move points in place by Hartigan's (1975) test, which accounts for the shift of both centres.

    Centres drift in one direction for many iterations, so a run starts by testing against extrapolated
    centres. After an iteration without gain (a stall), the test is exact. All gaining points still move at
    once, which can overshoot, so further stalls restrict the moves to the largest gains, then to one point.
    """
    runs = list(range(len(partitions.labels)))
    labels, sums = partitions.labels.copy(), partitions.sums.copy()
    centers = test_centers = _compute_centers(sums)
    between_ss = _compute_between_ss(sums, centers).tolist()
    # A small gain that only undoes an overshoot is not convergence.
    min_final_ss = [run_ss * (1 + 10 * ROUNDING_TOLERANCE) for run_ss in between_ss]
    stall_counts = [0] * len(runs)
    momenta = np.full((len(runs), 1, 1), MOMENTUM)
    for iteration in range(MAX_ITERATIONS):
        gains, join_costs = _compute_gains(points, labels, sums[..., -1], test_centers)
        is_moving = gains > 0
        min_sizes = sums[..., -1].min(axis=1).tolist()
        for index, run in enumerate(runs):
            if min_sizes[index] < 0.5 or stall_counts[run] > 2:  # joining an empty cluster is free for all
                is_moving[index] &= np.arange(len(points)) == gains[index].argmax()
            elif stall_counts[run] == 2:
                is_moving[index] &= gains[index] > gains[index].max() / 2
        _move_points(points, labels, sums, is_moving, join_costs)
        previous_centers, centers = centers, _compute_centers(sums)
        remaining = []
        new_between_ss = _compute_between_ss(sums, centers).tolist()
        best_ss = max(*between_ss, *new_between_ss)
        trailing_ss = best_ss - TRAILING_SHARE * (points.total_ss - best_ss) if stop_trailing else -np.inf
        for index, (run, run_ss) in enumerate(zip(runs, new_between_ss, strict=True)):
            gain, between_ss[run] = run_ss - between_ss[run], run_ss
            if min_sizes[index] >= 0.5 and run_ss + CATCH_UP_ITERATIONS * abs(gain) < trailing_ss:
                is_done = True
            elif gain > run_ss * ROUNDING_TOLERANCE:
                is_done = gain <= min_gain and run_ss > min_final_ss[run] and min_sizes[index] >= 0.5
            else:
                was_exact = iteration == 0 or stall_counts[run] > 0
                stall_counts[run], momenta[index] = stall_counts[run] + 1, 0
                is_done = stall_counts[run] > MAX_STALLS or (was_exact and not is_moving[index].any())
            if is_done or iteration == MAX_ITERATIONS - 1:
                partitions.labels[run], partitions.sums[run] = labels[index], sums[index]
            else:
                remaining.append(index)
        if not remaining:
            return
        test_centers = centers + (centers - previous_centers) * momenta
        if len(remaining) < len(runs):
            runs = [runs[index] for index in remaining]
            labels = labels[remaining]
            sums, centers, test_centers, momenta = (
                array.take(remaining, axis=0) for array in (sums, centers, test_centers, momenta)
            )


def _optimize_boundary_points(points: Points, labels: IntArray, sums: FloatArray, min_gain: float) -> None:
    """Improve one run in place: repeatedly scan all points and optimise those near a cluster boundary."""
    gains = np.empty(len(points), dtype=points.columns.dtype)
    for _ in range(MAX_ITERATIONS):
        centers = _compute_centers(sums)
        for rows, chunk in points.iter_chunks(sums.shape[1]):
            gains[rows] = _compute_gains(chunk, labels[:, rows], sums[..., -1], centers)[0]
        if gains.max() <= 0:
            break
        sampled_gains = np.sort(gains[:: max(1, len(gains) // 2000)])
        gain_threshold = min(sampled_gains[int(len(sampled_gains) * (1 - BOUNDARY_SHARE))], 0)
        boundary = np.flatnonzero(gains >= gain_threshold)
        boundary_points, boundary_labels = points.take(boundary), labels.take(boundary, axis=1)
        previous_between_ss = _compute_between_ss(sums, centers)
        # The boundary shifts as its points move, so full convergence on this subset would be wasted.
        boundary_min_gain = max(min_gain, BOUNDARY_TOLERANCE * float(gains[boundary].clip(0).sum()))
        if MAX_DIRECT_POINTS < len(boundary) < len(points) / 2:
            _optimize_boundary_points(boundary_points, boundary_labels, sums, boundary_min_gain)
        else:
            _optimize_all_points(boundary_points, Partitions(boundary_labels, sums), boundary_min_gain)
        labels[0][boundary] = boundary_labels[0]
        change = abs(_compute_between_ss(sums, _compute_centers(sums)) - previous_between_ss)
        if change <= previous_between_ss * ROUNDING_TOLERANCE + min_gain:
            break


def _compute_gains(
    points: Points, labels: IntArray, sizes: FloatArray, centers: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return each point's gain from its best move (r, n), and its cost of joining each cluster (r, k, n).

    Joining a cluster of m points costs d² m / (m + 1), and leaving one saves d² m / (m - 1). The cost of a
    point's own cluster is infinite.
    """
    grown_sizes = sizes + 1
    join_costs = compute_squared_distances(points, centers, sizes / grown_sizes)
    leave_factors = grown_sizes * (1 - MIN_RELATIVE_GAIN) / np.where(sizes > 1.5, sizes - 1, np.inf)
    # Flat indices of each point's own cluster: first into `sizes`, then into `join_costs`.
    own_indices = labels + np.arange(0, sizes.size, sizes.shape[1])[:, None] if len(labels) > 1 else labels
    gains = leave_factors.astype(join_costs.dtype).ravel()[own_indices]
    own_indices = own_indices * len(points)
    own_indices += np.arange(len(points))
    flat_costs = join_costs.ravel()
    gains *= flat_costs[own_indices]
    flat_costs[own_indices] = np.inf
    min_costs = np.minimum.reduce(join_costs, axis=1)
    gains -= np.abs(min_costs, out=min_costs)
    return gains, join_costs


def _move_points(
    points: Points, labels: IntArray, sums: FloatArray, is_moving: BoolArray, join_costs: FloatArray
) -> None:
    """Move each flagged point to its lowest-cost cluster, updating `labels` and `sums` in place."""
    [moves] = is_moving.ravel().nonzero()
    if not len(moves):
        return
    runs, rows = np.divmod(moves, len(points))
    flat_labels, new_labels = labels.ravel(), join_costs[runs, :, rows].argmin(axis=1)
    _, cluster_count, sum_width = sums.shape
    cells = runs * (cluster_count * sum_width) + np.arange(sum_width)[:, None]
    summands = points.summands.take(rows, axis=1).ravel()
    flat_sums = sums.ravel()
    flat_sums += np.bincount((cells + new_labels * sum_width).ravel(), summands, sums.size)
    flat_sums -= np.bincount((cells + flat_labels[moves] * sum_width).ravel(), summands, sums.size)
    flat_labels[moves] = new_labels


def _compute_centers(sums: FloatArray) -> FloatArray:
    return sums[..., :-1] / np.maximum(sums[..., -1:], 0.5)


def _compute_between_ss(sums: FloatArray, centers: FloatArray) -> FloatArray:
    return np.einsum("rkp,rkp->r", sums[..., :-1], centers)
