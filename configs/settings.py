"""The root settings object, which `configs.loader` builds."""

from pathlib import Path
from typing import Annotated

from eigenhouse.configs.analysis import Analysis
from eigenhouse.configs.operations import DaskSettings, NotifySettings, ServeSettings
from eigenhouse.configs.paths import HomePaths
from eigenhouse.configs.section import Section, describe
from eigenhouse.configs.sources import (
    CurveSettings,
    HttpSettings,
    JseSettings,
    ReccoBeatsSettings,
    SpotifySettings,
    TreasurySettings,
    UserSourceSettings,
    YahooSettings,
)


class Settings(Section, frozen=True):
    """All settings. The defaults are in default.toml."""

    home: Annotated[Path, describe("Directory for `warehouse.duckdb`, cached responses and Prefect's state.")]
    lock_wait_seconds: Annotated[
        float,
        describe("Maximum time a write waits for a client that has the warehouse open read-write.", ge=0),
    ]
    http: HttpSettings
    treasury: TreasurySettings
    tips: CurveSettings
    ecb: CurveSettings
    jgb: CurveSettings
    canada: CurveSettings
    jse: JseSettings
    yahoo: YahooSettings
    spotify: SpotifySettings
    reccobeats: ReccoBeatsSettings
    serve: ServeSettings
    notify: NotifySettings
    dask: DaskSettings
    sources: dict[str, UserSourceSettings]
    analyses: dict[str, Analysis]

    @property
    def paths(self) -> HomePaths:
        """The paths in the home directory."""
        return HomePaths(self.home)

    def is_analysis_enabled(self, name: str) -> bool:
        """Return whether the analysis `name` is configured and is refitted by refreshes."""
        return name in self.analyses and self.analyses[name].enabled
