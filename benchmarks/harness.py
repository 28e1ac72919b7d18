"""Timing of eigenhouse and its peers on the same input, with a check that their results agree."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from eigenhouse.arrays import FloatArray
from tests.flows.harness import clear_user_settings

HAS_R = shutil.which("Rscript") is not None
# Generators draw their shape and structure from it, so that no result is tuned to one input.
SEED = int(os.environ.get("BENCHMARK_SEED") or secrets.randbelow(1_000_000))
ROUND_COUNT = 7
MAX_SECONDS_PER_IMPLEMENTATION = 15
# A fast case is repeated, as it is in R, so that it is not timed only with cold caches.
MIN_ROUND_SECONDS = 0.15
# BLAS threads busy-wait after a call and would slow the next implementation.
PAUSE_SECONDS = 0.2
# Runs in a small intermediate process, because a child's peak memory starts at its parent's.
MEASURE_SCRIPT = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""

# Returns its result, or a `Measurement` if it times itself, as R and subprocesses do.
type Implementation = Callable[[], Any]


class Measurement(NamedTuple):
    """The wall time, result and peak resident memory of one call."""

    seconds: float
    result: Any = None
    peak_mb: float | None = None


@dataclass(frozen=True)
class Case:
    """One row of the output, in which `subject` is eigenhouse's implementation.

    `check_results(subject_result, peer_result)` raises if they differ. `target_ratio` is the minimum speed-up
    over the fastest peer; a case without peers may have `limit_seconds` instead.
    """

    title: str
    subject: Implementation
    peers: Mapping[str, Implementation] = field(default_factory=dict)
    check_results: Callable[[Any, Any], None] | None = None
    target_ratio: float = 2
    limit_seconds: float | None = None


def draw_size(nominal_size: int) -> int:
    """Return a size within 10% of `nominal_size`, determined by `SEED`."""
    return round(nominal_size * np.random.default_rng([SEED, nominal_size]).uniform(0.9, 1.1))


def format_measurement(measurement: Measurement) -> str:
    """Return the time, and the peak memory if it was measured."""
    seconds = measurement.seconds
    duration = f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"
    return duration + (f", {measurement.peak_mb:.0f} MB" if measurement.peak_mb else "")


def measure_call(implementation: Implementation) -> Measurement:
    """Time one call, unless it returns its own `Measurement`."""
    start_time = time.perf_counter()
    result = implementation()
    return (
        result if isinstance(result, Measurement) else Measurement(time.perf_counter() - start_time, result)
    )


def measure_process(directory: str | Path, *command: str | Path) -> Measurement:
    """Measure the time and peak memory of `command` with default settings. Raise `RuntimeError` if it fails."""
    argv = [sys.executable, "-S", "-c", MEASURE_SCRIPT, *command]
    with clear_user_settings():
        process = subprocess.run(argv, cwd=directory, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(process.stderr)
    seconds, max_rss = map(float, process.stdout.split())
    return Measurement(seconds, peak_mb=max_rss / (1 << 20 if sys.platform == "darwin" else 1 << 10))


def measure_r(matrix: FloatArray, expression: str, setup: str = "") -> Measurement:
    """Time the numeric R `expression` with `matrix` bound to `X`. The result is flattened in column order."""
    with tempfile.TemporaryDirectory() as directory:
        np.asarray(matrix, dtype="<f8").T.tofile(Path(directory, "X"))
        script = f"""
            X <- matrix(readBin("X", "double", {matrix.size}), {len(matrix)})
            suppressMessages({{ {setup} }})
            min_seconds <- Inf; total_seconds <- 0; round_count <- 0
            while (round_count < {ROUND_COUNT} && total_seconds < 2) {{
              start_time <- Sys.time(); result <- {{ {expression} }}
              seconds <- as.numeric(Sys.time() - start_time, units = "secs")
              min_seconds <- min(min_seconds, seconds)
              total_seconds <- total_seconds + seconds
              round_count <- round_count + 1
            }}
            writeBin(c(min_seconds, as.numeric(result)), "output")"""
        Path(directory, "peer.R").write_text(script)
        subprocess.run(["Rscript", "peer.R"], cwd=directory, check=True, capture_output=True)
        output = np.fromfile(Path(directory, "output"))
    return Measurement(output[0], output[1:])


def measure_case(case: Case, round_count: int = ROUND_COUNT) -> tuple[Measurement, dict[str, Measurement]]:
    """Return the fastest measurement of the subject and of each peer, after checking their results.

    Rounds are interleaved, so that background load affects all implementations equally.
    """
    implementations = {"": case.subject, **case.peers}
    fastest: dict[str, Measurement] = {}
    total_seconds = dict.fromkeys(implementations, 0.0)
    for _ in range(round_count):
        for name, implementation in implementations.items():
            if total_seconds[name] > MAX_SECONDS_PER_IMPLEMENTATION:
                continue
            time.sleep(PAUSE_SECONDS)
            start_time = time.perf_counter()
            while time.perf_counter() - start_time < MIN_ROUND_SECONDS:
                measurement = measure_call(implementation)
                if name not in fastest or measurement.seconds < fastest[name].seconds:
                    fastest[name] = measurement
            total_seconds[name] += time.perf_counter() - start_time
    subject = fastest.pop("")
    if case.check_results:
        for peer in fastest.values():
            case.check_results(subject.result, peer.result)
    return subject, fastest
