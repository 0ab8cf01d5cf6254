"""Show results as HTML. Users' text goes through `escaped`, so it is always shown as text."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field

from spanbert_lite.text.spans import CharSpan

# These classes stop MathJax from showing "$x$" as a formula, in JupyterLab and in exports.
_PLAIN = 'class="tex2jax_ignore mathjax_ignore"'
_CELL = 'style="text-align: left; white-space: pre-wrap; padding-right: 1.5em"'
_MARGIN = 400  # characters shown around a highlighted span
_FILLS = ("#f5cf7a", "#a6d8f5", "#9fdcc9", "#ecc0d9", "#f8f2a6", "#f5b799", "#c9c2e8", "#d9d9d9")


@dataclass(frozen=True)
class Html:
    """Finished HTML, which a notebook displays."""

    html: str = field(repr=False)

    def _repr_html_(self) -> str:
        return self.html


def escaped(text: str) -> str:
    # A formula cannot cross an HTML element, so no viewer finds one if $ and \ have their own.
    return html.escape(text).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


def paragraph(text: str) -> str:
    return f'<p {_PLAIN} style="white-space: pre-wrap">{escaped(text)}</p>'


def highlighted(text: str, spans: Sequence[CharSpan]) -> str:
    """Highlight spans, which must be sorted and must not overlap, with some text on each side."""
    start, end = spans[0][0], spans[-1][1]
    before = ("…" if start > _MARGIN else "") + text[max(0, start - _MARGIN) : start]
    after = text[end : end + _MARGIN] + ("…" if end + _MARGIN < len(text) else "")
    mark = ""
    for a, b in spans:
        mark += escaped(text[start:a])
        mark += f'<mark style="background: #f5cf7a; color: black">{escaped(text[a:b])}</mark>'
        start = b
    return f'<p {_PLAIN} style="white-space: pre-wrap">{escaped(before)}{mark}{escaped(after)}</p>'


def table(rows: Sequence[Sequence[str]], note: str = "") -> str:
    """Make a table whose header is the first row."""

    def line(cells: Sequence[str], tag: str) -> str:
        inner = "".join(f"<{tag} {_CELL}>{escaped(c)}</{tag}>" for c in cells)
        return f"<tr>{inner}</tr>"

    body = "".join(line(row, "td") for row in rows[1:])
    grid = f"<table {_PLAIN}><thead>{line(rows[0], 'th')}</thead><tbody>{body}</tbody></table>"
    return grid + (paragraph(note) if note else "")


def coloured_clusters(text: str, clusters: Sequence[Sequence[CharSpan]]) -> str:
    """Mark each mention with its cluster's colour and number. Mentions may nest, but not cross."""
    marked = _marked(text, clusters, [str(k + 1) for k in range(len(clusters))])
    return marked if clusters else marked + paragraph("No two mentions were linked.")


def labelled_spans(text: str, spans: Sequence[tuple[int, int, str]]) -> str:
    """Colour each character span by its label. A span that crosses another is listed below."""
    kinds = sorted({kind for *_, kind in spans})
    groups: list[list[CharSpan]] = [[] for _ in kinds]
    notes = [] if spans else ["No span was found."]
    for a, b, kind in spans:
        if any(c < a < d < b or a < c < b < d for group in groups for c, d in group):
            notes.append(f"Also {kind}: {text[a:b]}")
        else:
            groups[kinds.index(kind)].append((a, b))
    return _marked(text, groups, kinds) + "".join(map(paragraph, notes))


def _marked(text: str, groups: Sequence[Sequence[CharSpan]], names: Sequence[str]) -> str:
    # The tuples sort by position. At one position, closing tags come before opening tags, inner
    # spans close first, and outer spans open first.
    tags = []
    for k, group in enumerate(groups):
        style = f"background: {_FILLS[k % len(_FILLS)]}; color: black; padding: 1px 2px"
        opening = f'<mark style="{style}; border: 1px solid #666; border-radius: 3px">'
        closing = f"<sub>{escaped(names[k])}</sub></mark>"
        for start, end in group:
            tags += [(start, 1, -end, k, opening), (end, 0, -start, -k, closing)]
    parts, done = [], 0
    for position, *_, tag in sorted(tags):
        parts += [escaped(text[done:position]), tag]
        done = position
    body = "".join([*parts, escaped(text[done:])])
    return f'<p {_PLAIN} style="white-space: pre-wrap; line-height: 2">{body}</p>'
