"""The summary of a fit, as `analyse` prints it and a `Result` displays it."""

from eigenhouse.text.blocks import Block
from eigenhouse.text.summary.components import (
    summarize_components,
    summarize_regression,
    summarize_supplementary,
)
from eigenhouse.text.summary.factors import summarize_confirmatory, summarize_factors
from eigenhouse.text.summary.inputs import summarize_diagnostics, summarize_input
from eigenhouse.text.summary.other_models import summarize_clusters, summarize_curve_model, summarize_groups
from eigenhouse.warehouse.results import FitResult

MODEL_SECTIONS = (
    summarize_diagnostics,
    summarize_components,
    summarize_supplementary,
    summarize_factors,
    summarize_confirmatory,
    summarize_regression,
    summarize_clusters,
    summarize_groups,
    summarize_curve_model,
)


def build_summary(name: str, result: FitResult) -> list[Block]:
    """Return the summary of the analysis `name`: its input, diagnostics and each fitted model."""
    return [
        summarize_input(name, result),
        *(block for summarize in MODEL_SECTIONS for block in summarize(result)),
    ]
