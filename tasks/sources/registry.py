"""The registry of sources. To add one, subclass `Source` and list the class in `SOURCE_CLASSES`."""

from eigenhouse.errors import SettingsError
from eigenhouse.tasks.sources.base import Source
from eigenhouse.tasks.sources.curves.canada import CanadaSource
from eigenhouse.tasks.sources.curves.ecb import EcbSource
from eigenhouse.tasks.sources.curves.jgb import JgbSource
from eigenhouse.tasks.sources.curves.tips import TipsSource
from eigenhouse.tasks.sources.jse.source import JseSource
from eigenhouse.tasks.sources.spotify.source import SpotifySource
from eigenhouse.tasks.sources.treasury.source import TreasurySource
from eigenhouse.tasks.sources.user.kinds import USER_SOURCE_CLASSES
lazy from eigenhouse.configs.settings import Settings

# Keyed by `Source.name`, in display order.
SOURCE_CLASSES: dict[str, type[Source]] = {
    "treasury": TreasurySource,
    "jse": JseSource,
    "spotify": SpotifySource,
    "tips": TipsSource,
    "ecb": EcbSource,
    "jgb": JgbSource,
    "canada": CanadaSource,
}


def get_source_names() -> tuple[str, ...]:
    """Return the names of the built-in sources, for use before the settings are loaded."""
    return tuple(SOURCE_CLASSES)


def get_sources(settings: Settings) -> dict[str, Source]:
    """Return the built-in sources and those that `settings` defines, by name, in display order."""
    built_in_sources = {name: source_class() for name, source_class in SOURCE_CLASSES.items()}
    return built_in_sources | {
        name: USER_SOURCE_CLASSES[config.kind](name, config) for name, config in settings.sources.items()
    }


def get_enabled_sources(settings: Settings) -> dict[str, Source]:
    """Return the sources that a `run` without source names fetches."""
    return {name: source for name, source in get_sources(settings).items() if source.is_enabled(settings)}


def get_source(settings: Settings, name: str) -> Source:
    """Return the source `name`. Raise `SettingsError`, listing the valid names, if it is unknown."""
    sources = get_sources(settings)
    if name not in sources:
        raise SettingsError(f"Unknown source {name!r}. Valid sources: {', '.join(sources)}.")
    return sources[name]
