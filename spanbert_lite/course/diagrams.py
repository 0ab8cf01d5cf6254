"""Diagrams of how a model is built, and of what its attention does."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.patches import FancyBboxPatch

from spanbert_lite.display.plots import GREY, MASKED, NEUTRAL, PALE, Picture, drawable, new_figure

_MOST_TOKENS = 24


def draw_flow(
    steps: Mapping[str, str], title: str, skips: Sequence[tuple[int, int]] = (), loop: bool = False
) -> Picture:
    """Boxes from left to right, each with a note under it. `skips` are residual connections."""
    n = len(steps)
    figure, ax = new_figure(min(9.0, 1.6 * n), 2.3)
    ax.set(xlim=(-0.5, n - 0.5), ylim=(-0.95, 1.0))
    ax.axis("off")
    arrow = {"arrowstyle": "-|>", "color": NEUTRAL[2], "lw": 1.3}
    for x, (name, note) in enumerate(steps.items()):
        fill = MASKED if x in (0, n - 1) and not loop else PALE
        style = "round,pad=0,rounding_size=0.05"
        ax.add_patch(FancyBboxPatch((x - 0.4, -0.3), 0.8, 0.6, style, fc=fill, ec=GREY))
        ax.text(x, 0, name.strip(), ha="center", va="center", size=9.5, parse_math=False)
        ax.text(x, -0.42, note, ha="center", va="top", size=8.5, color=GREY, parse_math=False)
        if x:
            ax.annotate(
                "", (x - 0.4, 0), (x - 0.6, 0), arrowprops=arrow | {"shrinkA": 0, "shrinkB": 0}
            )
    for start, end in [*skips, *([(n - 1, 0)] if loop else [])]:
        left = start + 0.1 * (not loop)
        ax.plot([left, left, end - 0.1], [0.3, 0.7, 0.7], color=NEUTRAL[2], lw=1.3)
        ax.annotate("", (end - 0.1, 0.3), (end - 0.1, 0.7), arrowprops=arrow | {"shrinkA": 0})
    figure.suptitle(title, size=11)
    names = ", then ".join(" ".join(name.split()) for name in steps)
    return Picture(figure, f"{title}: {names}.")


def draw_attention(tokens: Sequence[str], weights: Any, title: str) -> Picture:
    """`weights[t, u]` is how much position t takes from position u."""
    n = min(len(tokens), _MOST_TOKENS)
    if n < len(tokens):
        title += f"\n(the first {n} of {len(tokens)} tokens are drawn)"
    grid, names = np.asarray(weights)[:n, :n], [drawable(token)[:14] for token in tokens[:n]]
    side = max(3.4, 1.8 + 0.24 * n)
    figure, ax = new_figure(side + 1.2, side)
    figure.colorbar(ax.imshow(grid, cmap="BuGn", vmin=0, vmax=1), label="attention weight")
    if n <= 6:
        for (t, u), weight in np.ndenumerate(grid):
            colour = "white" if weight > 0.6 else "black"
            ax.text(u, t, f"{weight:.2f}", ha="center", va="center", color=colour)
    ax.set_xticks(range(n), names, rotation=90, size=9, parse_math=False)
    ax.set_yticks(range(n), names, size=9, parse_math=False)
    ax.set(xlabel="key: the token that is read", ylabel="query: the token that reads")
    figure.suptitle(title, size=11)
    largest = ", ".join(f"{names[t]} reads {names[grid[t].argmax()]}" for t in range(min(n, 5)))
    return Picture(figure, f"{' '.join(title.split())}. Most of all, {largest}.")
