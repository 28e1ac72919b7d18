"""Multithreaded iteration over a large matrix in cache-sized chunks, without copying the whole matrix."""

import math
import os
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import pairwise

import numpy as np
from threadpoolctl import LibController, ThreadpoolController

from eigenhouse.arrays import FloatArray

THREAD_COUNT = min(os.process_cpu_count() or 1, 4)
CHUNK_CELLS = 2**15
CENTERED_CHUNK_CELLS = 2**17  # larger, because threads contend for the GIL between chunks
MIN_CHUNK_ROWS = 1024
MIN_PARALLEL_CELLS = 2**19
MIN_PARALLEL_PASS_CELLS = 3 * 2**19  # a single pass over fewer cells is faster without threads

type ChunkIterator = Iterator[tuple[slice, FloatArray]]

_blas_limit_lock = threading.Lock()


@cache
def _find_blas_libraries(has_scipy: bool) -> list[LibController]:
    """Return the loaded libraries. `has_scipy` keys the cache, because scipy loads its own BLAS."""
    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def limit_blas_threads(*, enabled: bool = True) -> Generator[None]:
    """Restrict BLAS to one thread, process-wide. Only the outermost caller sets and restores the limit.

    On small matrices, thread synchronisation costs more than it saves, especially on a loaded machine.
    """
    if not enabled or not _blas_limit_lock.acquire(blocking=False):
        yield
        return
    # threadpoolctl's `limit` first inspects each library, which takes longer than a step of a small fit.
    thread_counts = {}
    try:
        libraries = _find_blas_libraries("scipy.linalg" in sys.modules)
        thread_counts = {library: library.get_num_threads() for library in libraries}
        for library in thread_counts:
            library.set_num_threads(1)
        yield
    finally:
        for library, thread_count in thread_counts.items():
            library.set_num_threads(thread_count)
        _blas_limit_lock.release()


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], *, parallel: bool = True
) -> list[Result]:
    """Return `function(item)` for each item, in order, with BLAS limited to one thread.

    Threads suffice because numpy releases the GIL. Without `parallel`, run on the calling thread.
    """
    with limit_blas_threads():
        if not parallel or len(items) < 2:
            return [function(item) for item in items]
        with ThreadPoolExecutor(THREAD_COUNT) as pool:
            return list(pool.map(function, items))


def split_rows(row_count: int, cells_per_row: int) -> list[slice]:
    """Split `row_count` rows into consecutive slices whose working memory fits in the CPU cache."""
    chunk_size = max(256, 2 * CHUNK_CELLS // cells_per_row)
    return [slice(start, start + chunk_size) for start in range(0, row_count, chunk_size)]


def split_rows_by_thread(values: FloatArray) -> list[slice]:
    """Return a slice of the rows of `values` (n, p) for each thread that a pass over them should use."""
    is_parallel = values.size >= MIN_PARALLEL_PASS_CELLS and len(values) > MIN_CHUNK_ROWS
    thread_count = THREAD_COUNT if is_parallel else 1
    bounds = [len(values) * index // thread_count for index in range(thread_count + 1)]
    return [slice(start, stop) for start, stop in pairwise(bounds)]


def map_centered_chunks[Result](
    function: Callable[[ChunkIterator], Result], values: FloatArray, center: FloatArray
) -> list[Result]:
    """Call `function` once per thread with an iterator of `(rows, values[rows] - center)`.

    A thread's chunks share one buffer, so `function` may modify a chunk but must not retain it.
    """
    column_count = values.shape[1]
    # With fewer rows than columns, adding up the chunks' (p, p) products would take longer than computing them.
    chunk_size = max(CENTERED_CHUNK_CELLS // column_count, MIN_CHUNK_ROWS, column_count)

    def iter_chunks(part: slice) -> ChunkIterator:
        buffer = np.empty_like(values[part][:chunk_size], dtype=float)
        for start in range(part.start, part.stop, chunk_size):
            size = min(chunk_size, part.stop - start)
            rows = slice(start, start + size)
            yield rows, np.subtract(values[rows], center, out=buffer[:size])

    return map_in_threads(lambda part: function(iter_chunks(part)), split_rows_by_thread(values))


def has_nan(values: FloatArray) -> bool:
    """Return whether any element is NaN."""
    return math.isnan(values.max(initial=0))  # one pass with no mask
