"""HTML for results. Users' text passes through `escaped`, so it always displays as text."""

import html
from collections.abc import Sequence

# These classes keep MathJax off "$x$" in JupyterLab and in exported notebooks.
_PLAIN = 'class="tex2jax_ignore mathjax_ignore"'
_CELL = 'style="text-align: left; white-space: pre-wrap; padding-right: 1.5em"'


def escaped(text: str) -> str:
    # A formula cannot cross an element, so wrapping its delimiters disarms it everywhere.
    return html.escape(text).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


def paragraph(text: str) -> str:
    return f'<p {_PLAIN} style="white-space: pre-wrap">{escaped(text)}</p>'


def highlighted(text: str, start: int, end: int, margin: int = 400) -> str:
    """`text[start:end]` marked, with up to `margin` characters on each side."""
    before = ("…" if start > margin else "") + text[max(0, start - margin) : start]
    after = text[end : end + margin] + ("…" if end + margin < len(text) else "")
    mark = f'<mark style="background: #f5cf7a; color: black">{escaped(text[start:end])}</mark>'
    return f'<p {_PLAIN} style="white-space: pre-wrap">{escaped(before)}{mark}{escaped(after)}</p>'


def table(rows: Sequence[Sequence[str]], note: str = "") -> str:
    """The first row is the header."""

    def line(cells: Sequence[str], tag: str) -> str:
        inner = "".join(f"<{tag} {_CELL}>{escaped(c)}</{tag}>" for c in cells)
        return f"<tr>{inner}</tr>"

    body = "".join(line(row, "td") for row in rows[1:])
    grid = f"<table {_PLAIN}><thead>{line(rows[0], 'th')}</thead><tbody>{body}</tbody></table>"
    return grid + (paragraph(note) if note else "")
