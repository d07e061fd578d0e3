"""Tables for a notebook."""

import html
from collections.abc import Iterable


def html_table(headings: Iterable[object], *rows: Iterable[object]) -> str:
    """Write an HTML table in which every cell stays text, also for the notebook's typesetting of formulas."""

    def line(cells: Iterable[object], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    head, body = line(headings, "th"), "".join(line(row, "td") for row in rows)
    return f'<table class="tex2jax_ignore mathjax_ignore"><thead>{head}</thead><tbody>{body}</tbody></table>'
