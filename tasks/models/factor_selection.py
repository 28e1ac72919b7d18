"""The choice of the number of factors: parallel analysis, the χ² test or BIC."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from eigenhouse.configs.analysis import Options
from eigenhouse.errors import FitError
from eigenhouse.progress import track_progress
from eigenhouse.tasks.stats.factors.exploratory import FactorFit, compute_max_factor_count, fit_factors
from eigenhouse.tasks.stats.factors.retention import compute_reduced_eigenvalues
from eigenhouse.tasks.stats.moments import Moments
from eigenhouse.tasks.stats.pca.retention import ParallelAnalysis, run_parallel_analysis

REJECTION_P_VALUE = 0.05
# `auto` can test every factor count for up to this many variables, and only the first counts for more.
MAX_VARIABLES_FOR_FULL_SEARCH = 50
PARTIAL_SEARCH_MAX_FACTORS = 10
MAX_NULL_DRAWS = 300
RULE_DESCRIPTIONS = {
    "parallel": "parallel analysis",
    "chi-square": "the first count that the chi-square test does not reject",
    "bic": "the lowest BIC",
}


class RuleCount(NamedTuple):
    """The count that a retention rule gives. `note` explains a `count` that is None or a lower bound."""

    count: int | None
    note: str | None = None


@dataclass
class FactorSelection:
    """The fits by factor count, the chosen count with its reason, and each retention rule's count."""

    fits: dict[int, FactorFit]
    chosen_count: int
    reason: str = "stated"
    decisive_rule: str | None = None
    rule_counts: dict[str, RuleCount] = field(default_factory=dict)
    parallel: ParallelAnalysis | None = None
    notes: list[str] = field(default_factory=list)


def fit_factor_count(
    moments: Moments, variable_names: list[str], factor_count: int, options: Options
) -> FactorFit:
    """Fit `factor_count` factors. The χ² test and its indices are None unless `moments` support them."""
    fit = fit_factors(
        moments.correlation,
        moments.sample_size,
        factor_count,
        variable_names,
        method=options.factor_method,
        seed=options.seed,
    )
    if moments.supports_chi_square:
        return fit
    return replace(fit, chi_square=None, p_value=None, rmsea=None, tli=None, bic=None)


def select_factor_count(moments: Moments, variable_names: list[str], options: Options) -> FactorSelection:
    """Fit the candidate counts, and choose one by `factor_retention` unless `factors` states it.

    Raises:
        FitError: The chosen count cannot be fitted, or the rule requires a χ² that `moments` do not support.
    """
    is_auto, rule = options.factors == "auto", options.factor_retention
    if is_auto and rule != "parallel" and not moments.supports_chi_square:
        raise FitError(
            f"`factor_retention = {rule}` requires the chi-square statistic, which is not valid for "
            f"{moments.chi_square_violation}. Set `factor_retention` to parallel."
        )
    required_count = 1 if options.factors == "auto" else options.factors
    # A failure of this count fails the analysis; that of a mere candidate becomes a note.
    fits = {required_count: fit_factor_count(moments, variable_names, required_count, options)}
    selection = FactorSelection(fits, required_count)
    if not is_auto and not options.max_factors:
        _fit_candidates(selection, moments, variable_names, options, required_count, required_count)
        return selection

    selection.parallel = run_parallel_analysis(
        moments, compute_reduced_eigenvalues, options.seed, MAX_NULL_DRAWS
    )
    max_count = compute_max_factor_count(len(variable_names))
    if options.max_factors:
        min_last_count = max_last_count = max_count = min(options.max_factors, max_count)
    else:
        is_full_search = len(variable_names) <= MAX_VARIABLES_FOR_FULL_SEARCH
        max_last_count = max_count if is_full_search else PARTIAL_SEARCH_MAX_FACTORS
        min_last_count = selection.parallel.count
    _fit_candidates(selection, moments, variable_names, options, min_last_count, max_last_count)
    selection.rule_counts = {"parallel": RuleCount(selection.parallel.count)} | _apply_test_rules(
        fits, moments
    )
    if is_auto:
        _choose_count(selection, rule, max_count)
        if selection.chosen_count not in fits:
            fits[selection.chosen_count] = fit_factor_count(
                moments, variable_names, selection.chosen_count, options
            )
    return selection


def _fit_candidates(
    selection: FactorSelection,
    moments: Moments,
    variable_names: list[str],
    options: Options,
    min_last_count: int,
    max_last_count: int,
) -> None:
    """Fit 1, 2, ..., `max_last_count` factors. From `min_last_count` on, stop once χ² and BIC have decided."""
    fits = selection.fits
    with track_progress("Factor models and restarts", max_last_count) as advance:
        for factor_count in range(1, max_last_count + 1):
            try:
                if factor_count not in fits:
                    fits[factor_count] = fit_factor_count(moments, variable_names, factor_count, options)
            except FitError as error:
                selection.notes.append(f"The model with {factor_count} factors is omitted: {error}")
            advance(1)
            is_decided = not any(note for _, note in _apply_test_rules(fits, moments).values())
            if factor_count >= min_last_count and (is_decided or not moments.supports_chi_square):
                break


def _apply_test_rules(fits: dict[int, FactorFit], moments: Moments) -> dict[str, RuleCount]:
    bic_by_count = {count: fit.bic for count, fit in sorted(fits.items()) if fit.bic is not None}
    if not bic_by_count:
        reason = (
            "a model without degrees of freedom"
            if moments.supports_chi_square
            else moments.chi_square_violation
        )
        return dict.fromkeys(("chi-square", "bic"), RuleCount(None, f"not valid for {reason}"))
    last_count = max(bic_by_count)
    accepted_count = next(
        (count for count in bic_by_count if (fits[count].p_value or 0) >= REJECTION_P_VALUE), None
    )
    bic_count = min(bic_by_count, key=bic_by_count.__getitem__)
    return {
        "chi-square": RuleCount(
            accepted_count, None if accepted_count else f"rejects every count up to {last_count}"
        ),
        "bic": RuleCount(
            bic_count, "at least; no larger count was tested" if bic_count == last_count else None
        ),
    }


def _choose_count(selection: FactorSelection, rule: str, max_count: int) -> None:
    """Choose the count of `rule`, or of parallel analysis if it gives none, limited to 1 to `max_count`."""
    count, note = selection.rule_counts[rule]
    reason = RULE_DESCRIPTIONS[rule]
    if count is None:
        reason = f"{RULE_DESCRIPTIONS['parallel']}, because {rule} gives no count: {note}"
        rule, count = "parallel", selection.rule_counts["parallel"].count or 0
    selection.chosen_count = min(max(count, 1), max_count)
    if selection.chosen_count == count:
        selection.decisive_rule, selection.reason = rule, reason
        return
    selection.reason = f"{'maximum' if count else 'minimum'}, where {RULE_DESCRIPTIONS[rule]} gives {count}"
    if not count:
        selection.notes.append("Parallel analysis finds no common factor, so the fitted factor may be noise.")
