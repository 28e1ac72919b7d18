"""Loads the settings and validates the parts that depend on the source registry."""

from eigenhouse.configs.loader import load_settings
from eigenhouse.configs.settings import Settings
from eigenhouse.errors import SettingsError
lazy from eigenhouse.tasks.sources.registry import get_source


def load_validated_settings() -> Settings:
    """Return the settings. Raise SettingsError if they are invalid or an analysis names an unknown source."""
    settings = load_settings()
    for name, analysis in settings.analyses.items():
        try:
            if analysis.source and not _has_source_section(settings, analysis.source):
                get_source(settings, analysis.source)
        except SettingsError as error:
            raise SettingsError(f"analyses.{name}.source: {error}") from None
    return settings


def _has_source_section(settings: Settings, name: str) -> bool:
    """Return whether the section `name` has a schedule, as only a source's does. The registry is slow to import."""
    return name in settings.sources or hasattr(getattr(settings, name, None), "cron")
