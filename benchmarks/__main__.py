"""Print one Markdown row per case: eigenhouse's time, each peer's, and the ratio to the fastest peer."""

import argparse
import re
from importlib import import_module

from benchmarks.harness import ROUND_COUNT, SEED, Case, Measurement, format_measurement, measure_case

MODULE_NAMES = (
    "components",
    "factors",
    "clusters",
    "survey",
    "uncertainty",
    "curves",
    "desk",
    "treasury",
    "commands",
    "flows",
    "report",
)


def format_row(case: Case, subject: Measurement, peers: dict[str, Measurement]) -> str:
    """Return the table row of `case`, with a marker if `subject` misses the target."""
    peer_times = "; ".join(f"{name} {format_measurement(peer)}" for name, peer in peers.items())
    ratio = min((peer.seconds for peer in peers.values()), default=0) / subject.seconds
    target, is_missed = "", False
    if peers and case.target_ratio:
        target, is_missed = f"{case.target_ratio:g}x", ratio < case.target_ratio
    elif case.limit_seconds:
        target = format_measurement(Measurement(case.limit_seconds))
        is_missed = subject.seconds > case.limit_seconds
    if is_missed:
        target += " **missed**"
    ratio_text = f"{ratio:.2f}x" if peers else ""
    return f"| {case.title} | {format_measurement(subject)} | {peer_times} | {ratio_text} | {target} |"


def main() -> None:
    """Run the cases of the modules named on the command line."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("modules", nargs="*", default=MODULE_NAMES, help=f"any of {', '.join(MODULE_NAMES)}")
    parser.add_argument(
        "--sizes", default="1,10,100", help="comma-separated multiples of the base input size"
    )
    parser.add_argument("--match", default="", metavar="REGEX", help="run only the cases whose title matches")
    parser.add_argument("--rounds", type=int, default=ROUND_COUNT, choices=range(1, ROUND_COUNT + 1))
    arguments = parser.parse_args()
    sizes = [int(size) for size in arguments.sizes.split(",")]
    print(f"BENCHMARK_SEED={SEED}\n")
    print("| Case | eigenhouse | Peers | Ratio | Target |\n|---|---|---|---|---|")
    for module_name in arguments.modules:
        for case in import_module(f"benchmarks.{module_name}").generate_cases(sizes):
            if re.search(arguments.match, case.title):
                print(format_row(case, *measure_case(case, arguments.rounds)), flush=True)


main()
