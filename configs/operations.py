"""Settings for unattended operation. The defaults are in default.toml."""

from typing import Annotated

from msgspec import Meta

from eigenhouse.configs.section import Secret, Section, describe


class ServeSettings(Section, frozen=True):
    """The `[serve]` section."""

    port: Annotated[int, describe("The loopback port of the Prefect server and its UI.", ge=1, le=65535)]
    prefix: Annotated[
        str,
        describe("Prefix of each deployment name, so that several homes can share one Prefect server."),
        Meta(pattern=r"^[\w.-]*$"),
    ] = ""


class NotifySettings(Section, frozen=True):
    """The `[notify]` section."""

    url: Annotated[Secret, describe("Webhook that is called when a refresh fails or leaves a problem.")]


class DaskSettings(Section, frozen=True):
    """The `[dask]` section."""

    address: Annotated[
        str, describe("Fit on Dask: `local` or a scheduler address. Requires the `dask` extra.")
    ]
    workers: Annotated[int, describe("Number of worker processes in a `local` cluster.", ge=1)]
