"""Pagination by page index. `next` links are never followed, so a response cannot choose the next URL."""

from collections.abc import Callable

from eigenhouse.errors import InputError
from eigenhouse.tasks.sources.spotify.payloads import Entity, drop_nulls

MAX_PAGES = 500


def collect_pages[T: Entity](
    fetch_page: Callable[[int], tuple[list[T | None], bool]], page_limit: int | None = None
) -> list[T]:
    """Return the items of consecutive pages, deduplicated by id.

    `fetch_page(index)` returns a page's items and whether a next page exists. A service may claim one
    indefinitely, so pagination also stops at a page without new items, and after `page_limit` pages.
    Without a `page_limit`, raise `InputError` after `MAX_PAGES`.
    """
    items_by_id: dict[str | None, T] = {}
    for page_index in range(page_limit or MAX_PAGES):
        items, has_next = fetch_page(page_index)
        previous_count = len(items_by_id)
        items_by_id |= {item.id: item for item in drop_nulls(items)}
        if not has_next or len(items_by_id) == previous_count or page_index + 1 == page_limit:
            return list(items_by_id.values())
    raise InputError(f"A list of releases or tracks exceeds the limit of {MAX_PAGES} pages.")
