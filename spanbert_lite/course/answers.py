"""Figures of how answers are found: span scores, windows, the null threshold and a CRF lattice."""

from collections.abc import Sequence
from itertools import pairwise, product
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.patches import Patch

from spanbert_lite.course.matrices import label_cells, write_cells
from spanbert_lite.display.plots import GREY, MASKED, NEUTRAL, PALE, Picture, drawable, new_figure

TokenSpan = tuple[int, int]  # (s, e), where e is inclusive
Window = tuple[int, int]  # [start, stop) in tokens
_FORBIDDEN = -1000  # a transition with a lower score is not allowed
_WINDOW = "#c5d9d5"
_SHADES = colormaps["BuGn"].with_extremes(bad=PALE)


def draw_span_scores(pieces: Sequence[str], scores: Any, label: str) -> Picture:
    """Draw `scores[s, e]` for each span, and frame the best. A cell that is no span has -inf."""
    grid, n = np.ma.masked_invalid(np.asarray(scores, float)), len(pieces)
    s, e = divmod(int(grid.argmax()), n)
    figure, ax = new_figure(2.2 + 0.55 * n, 1.3 + 0.45 * n)
    image = ax.imshow(grid, cmap=_SHADES, aspect="auto")
    write_cells(image, grid, ".1f")
    ax.bar(e, 1, 1, s - 0.5, fill=False, ec=MASKED, lw=3, clip_on=False, zorder=3)
    label_cells(ax, pieces, pieces, size=9)
    ax.set(xlabel="last token, e", ylabel="first token, s")
    ax.set(xlim=(-0.5, n - 0.5), ylim=(n - 0.5, -0.5))
    title = f"The best {label} is at ({s}, {e}): {drawable(' '.join(pieces[s : e + 1]))}"
    figure.suptitle(title, size=11, parse_math=False)
    return Picture(figure, f"A grid of spans, by first and last token. {title}.")


def draw_windows(
    windows: Sequence[Window], answer: TokenSpan, labels: Sequence[TokenSpan]
) -> Picture:
    """Draw one bar for each window over a passage, with the window's training label."""
    windows = [(int(start), int(stop)) for start, stop in windows]
    labels = [(int(s), int(e)) for s, e in labels]
    n = windows[-1][1]
    figure, ax = new_figure(7.6, 1.6 + 0.27 * len(windows))
    for row, ((start, stop), label) in enumerate(zip(windows, labels, strict=True)):
        ax.barh(row, stop - start, 0.7, start, color=_WINDOW)
        found = label != (0, 0)
        style: dict[str, Any] = {"weight": "bold"} if found else {"color": GREY}
        ax.text(n + 1, row, str(label) if found else "[CLS]", va="center", **style)
    ax.axvspan(answer[0], answer[1] + 1, fc=MASKED, ec="black", lw=0.8, alpha=0.7)
    ax.set(xlabel="tokens of the passage", ylabel="window", xlim=(0, n))
    ax.set_yticks(range(len(windows)))
    ax.invert_yaxis()
    key = {"the answer": MASKED, "a window": _WINDOW}
    handles = [Patch(color=colour, label=name) for name, colour in key.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    with_answer = sum(label != (0, 0) for label in labels)
    times_read = sum(stop - start for start, stop in windows) / n
    title = f"{with_answer} of {len(windows)} windows hold the answer."
    title += f" The text is read {times_read:.1f} times"
    figure.suptitle(title, size=11)
    return Picture(figure, f"Windows over a passage of {n} tokens. {title}.")


def draw_threshold(margins: Any, if_answered: Any, if_abstained: Any, threshold: float) -> Picture:
    """Draw the null margins of answerable and unanswerable questions, and F1 by threshold."""
    margins, unanswerable = np.asarray(margins), np.asarray(if_abstained) == 1
    low, high = margins.min() - 2, max(margins.max(), 0) + 2
    line = np.clip(threshold, low, high)  # the axes stay still while the threshold moves
    taus = np.append(np.linspace(low, high, 200), threshold)
    f1 = 100 * np.where(margins > taus[:, None], if_abstained, if_answered)  # (taus, questions)
    figure, (left, right) = new_figure(8.0, 3.4, columns=2)
    kinds = {"has an answer": (~unanswerable, "--"), "has none": (unanswerable, ":")}
    for (name, (chosen, dashes)), colour in zip(kinds.items(), NEUTRAL, strict=False):
        if chosen.any():
            style: dict[str, Any] = {"color": colour, "ls": dashes, "lw": 2}
            bins = np.linspace(low, high, 25)
            left.hist(margins[chosen], bins, histtype="step", **style)
            right.plot(taus[:-1], f1[:-1, chosen].mean(1), label=name, **style)
    right.plot(taus[:-1], f1[:-1].mean(1), color=NEUTRAL[2], label="all questions")
    right.plot(line, f1[-1].mean(), "o", color=NEUTRAL[2])
    for ax in (left, right):
        ax.axvline(line, color=GREY, lw=1)
    left.axvspan(line, high, color=PALE, zorder=0, label="abstains")
    left.set(xlabel="null margin", ylabel="questions", xlim=(low, high))
    right.set(xlabel="threshold", ylabel="F1", xlim=(low, high), ylim=(-3, 103))
    figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize=9)
    share = (margins > threshold).mean()
    title = f"At {threshold:.1f} it abstains on {share:.0%}, and F1 is {f1[-1].mean():.1f}"
    figure.suptitle(title, size=11)
    return Picture(figure, f"Null margins, and F1 against the threshold. {title}.")


def draw_lattice(
    pieces: Sequence[str], emissions: Any, transitions: Any, path: Sequence[int], title: str
) -> Picture:
    """Draw a node with the emission of each token and tag, and an edge for each allowed move."""
    figure, ax = new_figure(1.0 + 1.1 * len(pieces), 3.0)
    for t, a, b in product(range(len(pieces) - 1), range(3), range(3)):
        if float(transitions[a][b]) > _FORBIDDEN:
            ax.plot([t, t + 1], [a, b], color="#c4cad0", lw=1, zorder=1)
    box = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": "none"}
    for t, (a, b) in enumerate(pairwise(map(int, path))):
        move = float(transitions[a][b])
        ax.plot([t, t + 1], [a, b], "-" if move > _FORBIDDEN else ":", c="black", lw=2.5, zorder=2)
        label = f"{move:+.1f}" if move > _FORBIDDEN else "forbidden"
        ax.text(t + 0.5, (a + b) / 2, label, ha="center", va="center", size=8, bbox=box)
    for t, tag in product(range(len(pieces)), range(3)):
        fill, edge = (MASKED, "black") if path[t] == tag else (PALE, "#b8bfc6")
        ax.scatter(t, tag, s=760, fc=fill, ec=edge, zorder=3)
        ax.text(t, tag, f"{float(emissions[t][tag]):.1f}", ha="center", va="center", zorder=4)
    ax.set_xticks(range(len(pieces)), [drawable(piece) for piece in pieces], parse_math=False)
    ax.set_yticks(range(3), "OBI", weight="bold")
    ax.set(xlim=(-0.4, len(pieces) - 0.6), ylim=(2.45, -0.45))
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    figure.suptitle(title, size=11, parse_math=False)
    tags = " ".join("OBI"[tag] for tag in path)
    return Picture(figure, f"A lattice of tags, with the path {tags} marked. {title}.")
