"""The loads of the two flows, which a command may start while its temporary server is still starting."""

import datetime as dt
from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

from eigenhouse.concurrency import run_in_background
from eigenhouse.configs.paths import HomePaths
from eigenhouse.configs.settings import Settings
from eigenhouse.flows.logs import buffer_logs
from eigenhouse.tasks.demo.home import build_demo_settings
from eigenhouse.tasks.pipeline.freshness import mark_refresh
from eigenhouse.tasks.pipeline.load import fetch_source, import_files
from eigenhouse.tasks.pipeline.synthetic_guard import initialize_demo_home
from eigenhouse.tasks.sources.registry import get_enabled_sources, get_source
from eigenhouse.warehouse.runs import Run
lazy from eigenhouse.tasks.demo.files import write_demo_files

# By source name.
type Loaders = Mapping[str, Callable[[], list[Run]]]

# Set within `start_loads`. Each of these loaders waits for a load that is already running.
started_loaders: ContextVar[Loaders | None] = ContextVar("started_loaders", default=None)


def build_fetch_loaders(settings: Settings, sources: list[str] | None, since: dt.date | None) -> Loaders:
    """Return loaders that fetch `sources`, or the enabled sources if it is None."""
    names = get_enabled_sources(settings) if sources is None else sources
    return {get_source(settings, name).name: partial(fetch_source, settings, name, since) for name in names}


def build_demo_loaders(settings: Settings) -> Loaders:
    """Write the synthetic files in the demo home of `settings`, and return loaders that import them."""
    demo_settings = build_demo_settings(settings)
    files = write_demo_files(initialize_demo_home(demo_settings.paths))
    return {name: partial(import_files, demo_settings, name, files[name]) for name in files}


@contextmanager
def start_loads(paths: HomePaths, loaders: Loaders) -> Generator[None]:
    """Start `loaders` now. The flow that runs in the block adopts their results and log records."""
    with mark_refresh(paths), buffer_logs():
        futures = {name: run_in_background(loader) for name, loader in loaders.items()}
        with started_loaders.set({name: future.result for name, future in futures.items()}):
            yield
