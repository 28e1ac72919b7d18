"""The demo's settings and the results that it prints."""

from msgspec.structs import replace

from eigenhouse.configs.loader import CONFIG_VARIABLE, DEFAULTS_PATH, HOME_VARIABLE, load_settings
from eigenhouse.configs.paths import HomePaths
from eigenhouse.configs.section import Secret
from eigenhouse.configs.settings import Settings
from eigenhouse.warehouse.connection import Row, fetch_rows, open_read_only

RESULT_QUERIES = {
    "Level, slope and curvature of the yield curve": """
        SELECT tenor, level, slope, curvature FROM yield_curve_loadings WHERE analysis = 'yield_levels'""",
    "Their shares of the variance": """
        SELECT label AS component, variance_share FROM pca_components c
        WHERE analysis = 'yield_levels' AND c.component <= 3 ORDER BY c.component""",
    "A second curve, real yields: the same factors of its daily changes": """
        SELECT tenor, level, slope, curvature FROM yield_curve_loadings WHERE analysis = 'tips_changes'""",
    "Clusters of tracks": """
        SELECT cluster, cluster_name, size FROM clusters WHERE analysis = 'tracks' ORDER BY cluster""",
}
EXAMPLE_QUERY = (
    "SELECT date, level, slope, curvature FROM yield_curve_factors "
    "WHERE analysis = 'yield_levels' ORDER BY date DESC LIMIT 5"
)


def build_demo_settings(settings: Settings) -> Settings:
    """Return the default settings for the demo home of `settings`, with the webhook and Dask disabled."""
    defaults = load_settings(
        {CONFIG_VARIABLE: str(DEFAULTS_PATH), HOME_VARIABLE: str(settings.paths.demo.root)}
    )
    # The demo has one synthetic price dataset, which replaces the pinned file, and no live prices.
    analyses = {
        name: replace(analysis, datasets=[]) if "sa_indexes" in analysis.datasets else analysis
        for name, analysis in defaults.analyses.items()
        if "yahoo" not in analysis.datasets
    }
    notify, dask = replace(defaults.notify, url=Secret()), replace(defaults.dask, address="")
    return replace(defaults, analyses=analyses, notify=notify, dask=dask)


def read_demo_results(paths: HomePaths) -> dict[str, list[Row]]:
    """Return the rows of each of `RESULT_QUERIES`, by title."""
    with open_read_only(paths) as connection:
        return {title: fetch_rows(connection, query) for title, query in RESULT_QUERIES.items()}
