"""Posts failures and the problems that `status` reports to `notify.url`, through Prefect's webhook block."""

import html
import logging
from collections.abc import Collection

import httpx
from prefect import Flow, State
from prefect.client.schemas.objects import FlowRun
from prefect.types import SecretDict
lazy from prefect.blocks.notifications import CustomWebhookNotificationBlock

from eigenhouse.configs.loader import load_settings
from eigenhouse.configs.settings import Settings
from eigenhouse.errors import SourceError
from eigenhouse.tasks.pipeline.alerts import collect_alerts
from eigenhouse.tasks.sources.registry import get_enabled_sources

logger = logging.getLogger(__name__)

SUBJECT = "eigenhouse needs attention"


def notify_problems(settings: Settings, source_names: Collection[str], failure: str | None) -> None:
    """Post `failure` and the problems of `source_names`, if any. Raise `SourceError` if that fails."""
    if problems := collect_alerts(settings, source_names, failure):
        _send_notification(settings, problems)
        logger.info("Sent a notification")


def notify_crash(flow: Flow, flow_run: FlowRun, state: State) -> None:
    """Log and post a crash. The runner calls this `on_crashed` hook if the run's process was killed."""
    settings = load_settings()
    sources = flow_run.parameters.get("sources")
    source_names = ", ".join(get_enabled_sources(settings) if sources is None else sources)
    problem = f"The refresh of {source_names or 'no source'} crashed: {state.message}"
    logger.error("%s", problem)
    if settings.notify.url:
        _send_notification(settings, [problem])


def _send_notification(settings: Settings, problems: list[str]) -> None:
    # The block is never saved, so the URL is not sent to the Prefect server.
    block = CustomWebhookNotificationBlock(
        name="eigenhouse",
        url="{{url}}",
        json_data={"text": "{{body}}", "subject": "{{subject}}", "problems": "{{problems}}"},
        headers=None,
        cookies=None,
        secrets=SecretDict({"url": settings.notify.url.reveal(), "problems": problems}),
    )
    # Chat services parse <...> in `text` as a link or a mention.
    text = html.escape("\n".join([f"{SUBJECT} in {settings.home}", *problems]), quote=False)
    try:
        block.notify(text, SUBJECT)
    except httpx.HTTPStatusError as error:  # httpx's own messages contain the URL
        raise SourceError(
            f"notify.url returned HTTP {error.response.status_code}. Check the webhook."
        ) from None
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        raise SourceError(
            f"notify.url is unreachable ({type(error).__name__}). It must be an http(s) webhook."
        ) from None
