"""The sections of an analysis page. To add a chart, write a card builder and list it in `SECTIONS`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from eigenhouse.tasks.report.document import Card, Section
from eigenhouse.tasks.report.fit_view import FitView
from eigenhouse.tasks.report.sections import (
    biplot,
    clusters,
    components,
    correlations,
    curve,
    curve_models,
    distributions,
    extension_tables,
    factors,
    groups,
    input_history,
    intervals,
    periods,
    projections,
    regression,
    relative_value,
    reliability,
    time_series,
)

# Returns None if the card does not apply to the fit.
type CardBuilder = Callable[[FitView], Card | None]


class SectionDefinition(NamedTuple):
    """A tab and its cards in display order. `builders` are called only if `is_applicable(fit)` is true."""

    title: str
    builders: Sequence[CardBuilder]
    is_applicable: Callable[[FitView], bool] = lambda fit: True


SECTIONS = (
    SectionDefinition(
        "Components",
        [
            components.build_scree_card,
            components.build_loadings_card,
            components.build_contributions_card,
            components.build_cos2_card,
            components.build_rotated_loadings_card,
            intervals.build_eigenvalue_intervals_card,
            intervals.build_weight_intervals_card,
        ],
        is_applicable=lambda fit: bool(fit.components),
    ),
    SectionDefinition(
        "Biplot",
        [
            biplot.build_biplot_card,
            projections.build_correlation_circle_card,
            projections.build_3d_loadings_card,
            projections.build_categories_card,
        ],
    ),
    SectionDefinition(
        "Curve",
        [
            curve.build_curve_card,
            curve.build_last_move_card,
            curve.build_forwards_card,
            relative_value.build_residual_ranking_card,
            relative_value.build_rich_cheap_card,
            relative_value.build_butterfly_screen_card,
            curve_models.build_curve_model_card,
        ],
        is_applicable=lambda fit: fit.record.is_curve,
    ),
    SectionDefinition(
        "Through time",
        [
            time_series.build_score_history_card,
            time_series.build_rolling_shares_card,
            time_series.build_absorption_ratio_card,
            time_series.build_turbulence_card,
            time_series.build_turbulent_days_card,
            periods.build_pca_congruence_card,
        ],
        is_applicable=lambda fit: fit.record.is_dated,
    ),
    SectionDefinition(
        "Factors",
        [
            factors.build_loadings_card,
            factors.build_uniquenesses_card,
            reliability.build_variance_card,
            reliability.build_reliability_card,
            intervals.build_loading_intervals_card,
            factors.build_retention_card,
            factors.build_fit_statistics_card,
            periods.build_factor_congruence_card,
            factors.build_confirmatory_card,
        ],
    ),
    SectionDefinition(
        "Groups",
        [groups.build_congruence_card, groups.build_loadings_card],
        is_applicable=lambda fit: bool(fit.options.by),
    ),
    SectionDefinition(
        "Clusters",
        [clusters.build_single_cluster_card, clusters.build_elbow_card, clusters.build_silhouette_card],
        is_applicable=lambda fit: fit.record.clusters == 1 and bool(fit.components),
    ),
    SectionDefinition(
        "Clusters",
        [
            clusters.build_profiles_card,
            clusters.build_means_card,
            clusters.build_elbow_card,
            clusters.build_silhouette_card,
            clusters.build_typical_members_card,
            clusters.build_artist_mix_card,
            clusters.build_member_search_card,
        ],
        is_applicable=clusters.has_structure,
    ),
    SectionDefinition(
        "Regression",
        [
            regression.build_predictions_card,
            regression.build_cross_validation_card,
            regression.build_slopes_card,
        ],
        is_applicable=regression.has_regression,
    ),
    SectionDefinition(
        "Input",
        [
            input_history.build_input_history_card,
            correlations.build_correlations_card,
            correlations.build_pairs_card,
            distributions.build_distributions_card,
            distributions.build_outliers_card,
        ],
        is_applicable=lambda fit: bool(fit.active_variables),
    ),
)


def build_sections(fit: FitView) -> list[Section]:
    """Build the non-empty sections of `fit`: those of `SECTIONS`, then one for its extension tables."""
    sections = [
        Section(definition.title, [card for build_card in definition.builders if (card := build_card(fit))])
        for definition in SECTIONS
        if definition.is_applicable(fit)
    ]
    sections.append(Section("Tables", extension_tables.build_table_cards(fit)))
    return [section for section in sections if section.cards]
