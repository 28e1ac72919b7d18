"""The parts of a summary, and their rendering as plain text or HTML."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple

from eigenhouse.text.tables import format_cell, format_number, format_table


class Block(NamedTuple):
    """Lines of text, then an optional table whose floats have `decimals` places, then footer lines."""

    lines: Sequence[str]
    header: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()
    decimals: int = 3
    footer: Sequence[str] = ()


def render_text(blocks: Iterable[Block]) -> str:
    """Return `blocks` for a terminal, with control characters escaped."""
    paragraphs = []
    for block in blocks:
        table = [format_table(block.header, block.rows, block.decimals)] if block.header else []
        paragraphs.append(
            "\n".join([*map(format_cell, block.lines), *table, *map(format_cell, block.footer)])
        )
    return "\n\n".join(paragraphs)


def render_html(blocks: Iterable[Block]) -> str:
    """Return `blocks` as an HTML fragment, with all text escaped."""

    def render_elements(tag: str, texts: Iterable[str]) -> str:
        return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)

    parts = []
    for block in blocks:
        parts.append(render_elements("p", block.lines))
        if block.header:
            cells = (
                render_elements("td", (format_number(value, block.decimals) for value in row))
                for row in block.rows
            )
            body = "".join(f"<tr>{row}</tr>" for row in cells)
            parts.append(
                f"<table><thead><tr>{render_elements('th', block.header)}</tr></thead><tbody>{body}</tbody></table>"
            )
        parts.append(render_elements("p", block.footer))
    # The class stops Jupyter from typesetting text between dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
