"""Figures of how a score is made up: pairs of answer spans, and the weights of KGAT's evidence."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.patches import Rectangle

from spanbert_lite.course.matrices import label_cells, write_cells
from spanbert_lite.display.plots import NEUTRAL, SBO, Picture, drawable, new_figure

_LABEL_STYLES = [("#2a7f72", ""), ("#d55e00", "///"), ("#c9ced3", "")]  # a colour and a hatch
MAX_SENTENCES = 8


def draw_pairs(
    values: Any,
    gold: Sequence[str],
    predicted: Sequence[str],
    paired: Sequence[tuple[int, int]],
    title: str,
) -> Picture:
    """Draw a score from 0 to 1 for each gold span (row) and predicted span. Frame the pairs."""
    figure, ax = new_figure(2.6 + 1.3 * len(predicted), 1.4 + 0.5 * len(gold))
    image = ax.imshow(np.asarray(values), cmap="Greens", vmin=0, vmax=1, aspect="auto")
    write_cells(image, np.asarray(values), ".2f", size=9)
    for row, column in paired:
        ax.add_patch(Rectangle((column - 0.47, row - 0.45), 0.94, 0.9, fill=False, ec=SBO, lw=3))
    label_cells(ax, gold, predicted)
    ax.set(xlabel="predicted", ylabel="gold")
    figure.suptitle(title, size=11, parse_math=False)
    pairs = "; ".join(f"{gold[row]} with {predicted[column]}" for row, column in paired)
    return Picture(figure, f"{title}. Paired: {pairs}.")


def _wrapped(text: str, width: int, lines: int) -> str:
    return "\n".join(textwrap.wrap(drawable(text), width, max_lines=lines, placeholder=" …"))


def draw_evidence(
    claim: str, sentences: Sequence[str], weights: Any, node_p: Any, labels: Sequence[str]
) -> Picture:
    """Draw each sentence's weight (N,), split by its own label probabilities (N, labels)."""
    weights, shares = np.asarray(weights), 100 * np.asarray(weights)[:, None] * np.asarray(node_p)
    drawn = np.sort(np.argsort(-weights, kind="stable")[:MAX_SENTENCES])
    figure, ax = new_figure(8.0, 1.9 + 0.45 * len(drawn))
    rows, left = range(len(drawn)), np.zeros(len(drawn))
    for label, share, (colour, hatch) in zip(labels, shares.T, _LABEL_STYLES, strict=True):
        look = {"fc": colour, "hatch": hatch, "ec": "white", "label": f"{label} {share.sum():.0f}%"}
        bars = ax.barh(rows, share[drawn], 0.6, left, **look)  # type: ignore[arg-type]
        left += share[drawn]
    ax.bar_label(bars, [f"{w:.0%}" for w in weights[drawn]], padding=3, color=NEUTRAL[2])
    texts = [_wrapped(f"{k + 1}. {sentences[k]}", 52, 2) for k in drawn]
    ax.set_yticks(rows, texts, parse_math=False, size=9)
    ax.set(
        xlabel="weight π, in percent", ylim=(len(drawn) - 0.5, -0.5), xlim=(0, 1.15 * left.max())
    )
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    title = _wrapped(f"Claim: {claim}", 90, 2)
    if len(drawn) < len(weights):
        title += f"\nAll {len(weights)} sentences count. These {len(drawn)} have the most weight"
    figure.suptitle(title, size=10.5, parse_math=False)
    listed = ", ".join(f"{weight:.0%}" for weight in weights[drawn])
    verdict = labels[shares.sum(0).argmax()]
    return Picture(figure, f"The verdict is {verdict}. The weights: {listed}.")
