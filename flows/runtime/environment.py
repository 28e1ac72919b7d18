"""The environment variables that a command sets for itself and its child processes before Prefect loads."""

import logging
import os
from pathlib import Path

from eigenhouse.configs.loader import CONFIG_VARIABLE, HOME_VARIABLE, read_dotenv
from eigenhouse.configs.settings import Settings

API_URL_VARIABLE = "PREFECT_API_URL"
TELEMETRY_OPT_OUT = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}


def read_environment_variable(name: str) -> str | None:
    """Return the value of `name` from the environment or, if it is unset or empty there, from .env."""
    return os.environ.get(name) or read_dotenv().get(name)


def build_worker_environment(settings: Settings) -> dict[str, str]:
    """Return variables that locate the home and settings file from any directory. None holds a secret."""
    environment = {HOME_VARIABLE: str(settings.home), **TELEMETRY_OPT_OUT}
    config_path = Path(read_environment_variable(CONFIG_VARIABLE) or "eigenhouse.toml")
    if config_path.exists():
        environment[CONFIG_VARIABLE] = str(config_path.absolute())
    return environment


def configure_environment(settings: Settings) -> None:
    """Update `os.environ` for Prefect and for child processes. Call this before Prefect is imported."""
    os.environ |= build_worker_environment(settings)
    # A child started with `python -m` must not import from the user's working directory.
    os.environ["PYTHONSAFEPATH"] = "1"
    if not logging.getLogger("eigenhouse").isEnabledFor(logging.DEBUG):
        # Prefect's own log records, with their tracebacks, still reach the UI.
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
        os.environ.setdefault("PREFECT_INTERNAL_LOGGING_LEVEL", "CRITICAL")
    os.environ["PREFECT_SERVER_EPHEMERAL_ENABLED"] = "false"  # Prefect's ephemeral server has no password
