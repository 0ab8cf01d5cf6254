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


def highlighted(text: str, spans: Sequence[tuple[int, int]], margin: int = 400) -> str:
    """Sorted spans that do not overlap, marked, with up to `margin` characters on each side."""
    start, end = spans[0][0], spans[-1][1]
    before = ("…" if start > margin else "") + text[max(0, start - margin) : start]
    after = text[end : end + margin] + ("…" if end + margin < len(text) else "")
    mark = ""
    for a, b in spans:
        mark += escaped(text[start:a])
        mark += f'<mark style="background: #f5cf7a; color: black">{escaped(text[a:b])}</mark>'
        start = b
    return f'<p {_PLAIN} style="white-space: pre-wrap">{escaped(before)}{mark}{escaped(after)}</p>'


def table(rows: Sequence[Sequence[str]], note: str = "") -> str:
    """The first row is the header."""

    def line(cells: Sequence[str], tag: str) -> str:
        inner = "".join(f"<{tag} {_CELL}>{escaped(c)}</{tag}>" for c in cells)
        return f"<tr>{inner}</tr>"

    body = "".join(line(row, "td") for row in rows[1:])
    grid = f"<table {_PLAIN}><thead>{line(rows[0], 'th')}</thead><tbody>{body}</tbody></table>"
    return grid + (paragraph(note) if note else "")


_FILLS = ("#f5cf7a", "#a6d8f5", "#9fdcc9", "#ecc0d9", "#f8f2a6", "#f5b799", "#c9c2e8", "#d9d9d9")


def coloured_clusters(text: str, clusters: Sequence[Sequence[tuple[int, int]]]) -> str:
    """Each mention in its cluster's colour, and with its number. Mentions may nest, not cross."""
    tags = []  # by position: inner mentions close first, and outer ones open first
    for k, cluster in enumerate(clusters):
        style = f"background: {_FILLS[k % len(_FILLS)]}; color: black; padding: 1px 2px"
        opening = f'<mark style="{style}; border: 1px solid #666; border-radius: 3px">'
        for start, end in cluster:
            tags += [(start, 1, -end, opening), (end, 0, -start, f"<sub>{k + 1}</sub></mark>")]
    parts, done = [], 0
    for position, _, _, tag in sorted(tags):
        parts += [escaped(text[done:position]), tag]
        done = position
    body = "".join([*parts, escaped(text[done:])])
    marked = f'<p {_PLAIN} style="white-space: pre-wrap; line-height: 2">{body}</p>'
    return marked if clusters else marked + paragraph("No two mentions were linked.")
