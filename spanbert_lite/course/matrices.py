"""Look at PMR's span matrix."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.patches import Rectangle

from spanbert_lite.course.extracting import NO_SPAN
from spanbert_lite.display.plots import SBO, Picture, drawable, new_figure

MOST_TOKENS = 24


def draw_matrix(
    pieces: Sequence[str],
    panels: Mapping[str, Any],
    title: str,
    framed: Sequence[tuple[int, int]] = (),
) -> Picture:
    """Each panel is (n, n) logits, on one scale. Of a long text it draws the best cell's part."""
    matrices = {name: np.array(logits.tolist()) for name, logits in panels.items()}
    whole, best_start = len(pieces), int(np.triu([*matrices.values()][-1] + 1e4).max(1).argmax())
    first = max(0, min(best_start - MOST_TOKENS // 2, whole - MOST_TOKENS))
    part = slice(first, first + MOST_TOKENS)
    pieces, framed = pieces[part], [(s - first, e - first) for s, e in framed]
    n, names = len(pieces), [drawable(piece) for piece in pieces]
    side = 1.7 + 0.19 * n
    figure, axes = new_figure(1.6 + side * len(panels), side + 0.7, columns=len(panels))
    told = []
    for ax, (name, logits) in zip(np.atleast_1d(axes), matrices.items(), strict=True):
        cells = np.where(np.triu(logits > NO_SPAN), logits, np.nan)[part, part]
        image = ax.imshow(cells, cmap="PRGn", vmin=-10, vmax=10)
        ax.set_facecolor("#c8c8c8")  # white is a logit of 0
        s, e = divmod(int(np.nanargmax(cells)), n)
        ax.plot(e, s, "*", c="black", ms=9)
        for start, end in framed:
            ax.add_patch(Rectangle((end - 0.5, start - 0.5), 1, 1, fill=False, ec=SBO, lw=2))
        ax.set_xticks(range(n), names, rotation=90, size=8, parse_math=False)
        ax.set_yticks(range(n), names, size=8, parse_math=False)
        ax.set(xlabel="end", ylabel="start")
        ax.set_title(drawable(name), size=10, parse_math=False)
        told.append(f"{name}: the best span is {' '.join(pieces[s : e + 1])}, at {cells[s, e]:.1f}")
    figure.colorbar(image, ax=axes, shrink=0.7, label="logit", extend="both")
    title = "\n".join(textwrap.wrap(drawable(title), 10 + 45 * len(panels), max_lines=2))
    key = "Grey cells are not used. ★ is the best cell" + ". Answers are framed" * bool(framed)
    if n < whole:
        key += f"\nTokens {first + 1:,} to {first + n:,} of {whole:,} are drawn"
    figure.suptitle(f"{title}\n{key}", size=10.5, parse_math=False)
    return Picture(figure, f"{title}. {'; '.join(told)}.")
