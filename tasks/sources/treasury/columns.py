"""Identifies tenor columns, and rejects the Treasury's other datasets, which resemble the par yield curve."""

import re
from collections.abc import Collection, Sequence

from eigenhouse.errors import InputError
from eigenhouse.tasks.readers.inference.tenors import parse_tenor

PUBLISHED_TENORS = {
    "1 Mo", "1.5 Mo", "2 Mo", "3 Mo", "4 Mo", "6 Mo", "1 Yr", "2 Yr", "3 Yr", "5 Yr", "7 Yr", "10 Yr", "20 Yr", "30 Yr",
}  # fmt: skip
TIPS_TENORS = {"5 Yr", "7 Yr", "10 Yr", "20 Yr", "30 Yr"}
TIPS_CURVE = "the real yield curve (TIPS)"
# A regex on a title or id, and the dataset that it identifies.
OTHER_DATASET_PATTERNS = {
    r"bank.?discount|coupon.?equivalent|round.b1|bill.?rate": "Treasury bill rates",
    r"real.?long.?term|lt.real": "real long-term rates (TIPS)",
    r"lt.composite|extrapolation.?factor|long.?term": "long-term rates",
    r"\btc.\d+year|real.?yield": TIPS_CURVE,
}


def reject_other_datasets(titles: Collection[str], location: str) -> None:
    """Raise `InputError` if any of `titles` identifies a dataset other than the nominal par yield curve."""
    for pattern, dataset in OTHER_DATASET_PATTERNS.items():
        if any(re.search(pattern, title, re.IGNORECASE) for title in titles):
            raise _build_other_dataset_error(dataset, location)


def reject_other_curves(tenors: Collection[str], location: str) -> None:
    """Raise `InputError` if an imported file's `tenors` include one that the Treasury does not publish.

    A file with all of `PUBLISHED_TENORS` is accepted, because the Treasury sometimes adds a tenor.
    """
    unknown_tenors = [tenor for tenor in tenors if tenor not in PUBLISHED_TENORS]
    if unknown_tenors and not PUBLISHED_TENORS.issubset(tenors):
        raise InputError(
            f"{location} is not the Treasury's curve, which has no such tenors as {', '.join(unknown_tenors[:8])}. "
            'Import it into tips, ecb, jgb or canada, or into a [sources.NAME] with kind = "curve".'
        )


def find_tenor_columns(header: Sequence[str], location: str) -> dict[int, str]:
    """Return the tenor of each tenor column in `header`, by column index.

    Raise `InputError` if there is none, if they are the TIPS curve's, or if a numbered title is not a tenor.
    """
    titles = [" ".join(title.split()) for title in header]
    tenors = {index: tenor for index, title in enumerate(titles) if (tenor := parse_tenor(title))}
    if not tenors:
        reject_other_datasets(titles, location)
        raise InputError(
            f"{location} has no tenor columns such as '10 Yr', so it is not the par yield curve. "
            f"Its columns are {', '.join(titles)[:120]}."
        )
    if set(tenors.values()) <= TIPS_TENORS:
        _reject_tips_curve([titles[index] for index in tenors], set(tenors.values()), location)
    for index, title in enumerate(titles):
        if index not in tenors and title[:1].isdigit() and not re.search("(?i)discount|coupon", title):
            raise InputError(
                f"{location} has the column {title!r}, which is not a known tenor. Use the form '10 Yr'."
            )
    return tenors


def _reject_tips_curve(titles: list[str], tenors: set[str], location: str) -> None:
    """Reject a subset of `TIPS_TENORS` that is in upper case, as published, or has 5, 7 and 10 Yr in any case."""
    if all(title.isupper() for title in titles):
        raise _build_other_dataset_error(TIPS_CURVE, location)
    if tenors >= {"5 Yr", "7 Yr", "10 Yr"}:
        raise InputError(
            f"{location} has only the tenors of {TIPS_CURVE}, which must not be mixed with nominal yields. "
            "If it is nominal, include a shorter tenor; otherwise use `import tips`."
        )


def _build_other_dataset_error(dataset: str, location: str) -> InputError:
    return InputError(
        f"{location} contains {dataset}, not the nominal par yield curve. "
        'Download "Daily Treasury Par Yield Curve Rates" instead.'
    )
