"""The general charts and diagrams of the lessons.

A figure's title states what to conclude from it, and its alt text repeats the numbers.
"""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.patches import FancyBboxPatch
from matplotlib.ticker import MaxNLocator

from spanbert_lite.display.plots import (
    GREY,
    MASKED,
    MLM,
    NEUTRAL,
    PALE,
    SBO,
    Picture,
    drawable,
    new_figure,
)


def _colours(names: Sequence[str]) -> list[str]:
    """Choose a colour for each series. MLM is always blue, SBO orange, and a baseline grey."""
    fixed, others, colours = {"MLM": MLM, "SBO": SBO, "frequencies": GREY}, cycle(NEUTRAL), []
    for name in names:
        matches = [colour for word, colour in fixed.items() if word in name]
        colours.append(matches[0] if matches else next(others))
    return colours


def _finish(figure: Any, ax: Any, title: str, described: str, **labels: str) -> Picture:
    ax.set(**labels)
    figure.suptitle(drawable(title), size=11, parse_math=False)
    return Picture(figure, f"{title}. {described}.")


def bar_chart(values: Mapping[str, float], xlabel: str, title: str, digits: int = 2) -> Picture:
    """Draw one labelled horizontal bar for each value."""
    figure, ax = new_figure(6.6, 1.15 + 0.34 * len(values))
    bars = ax.barh(range(len(values)), list(values.values()), color=NEUTRAL[0], height=0.65)
    ax.set_yticks(range(len(values)), [drawable(name) for name in values], parse_math=False)
    ax.bar_label(bars, fmt=f"%.{digits}f", padding=3)
    ax.invert_yaxis()
    ax.margins(x=0.12)
    described = ", ".join(f"{name} {value:.{digits}f}" for name, value in values.items())
    return _finish(figure, ax, title, described, xlabel=xlabel)


def column_chart(
    x: Sequence[Any], series: Mapping[str, Any], xlabel: str, ylabel: str, title: str
) -> Picture:
    """For each x, draw one column from each series. The second series is hatched."""
    figure, ax = new_figure(7.2, 3.2)
    width = 0.8 / len(series)
    highest = max(map(max, series.values()))
    digits = "%.0f" if highest > 100 else "%.1f" if highest > 2 else "%.2f"
    for k, ((name, y), colour) in enumerate(zip(series.items(), _colours([*series]), strict=True)):
        places = np.arange(len(x)) + (k + 0.5) * width - 0.4
        hatch = "///" if k == 1 else ""
        bars = ax.bar(places, y, width, label=name, fc=colour, hatch=hatch, ec="white")
        if len(x) <= 7:
            ax.bar_label(bars, fmt=digits, padding=2, size=9)
            ax.margins(y=0.12)
    crowded = len(x) * max(len(line) for label in x for line in str(label).split("\n")) > 64
    slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    ax.set_xticks(range(len(x)), [drawable(str(label)) for label in x], parse_math=False, **slanted)
    if len(series) > 1:
        figure.legend(loc="outside lower center", ncols=min(3, len(series)), frameon=False)

    def summary(y: Any) -> str:
        if len(x) > 5:
            return f"is highest at {x[int(np.argmax(y))]}"
        return "has " + ", ".join(f"{digits % v} for {k}" for k, v in zip(x, y, strict=True))

    described = "; ".join(f"{name} {summary(y)}" for name, y in series.items())
    return _finish(figure, ax, title, described, xlabel=xlabel, ylabel=ylabel)


def line_chart(
    x: Sequence[float], series: Mapping[str, Any], xlabel: str, ylabel: str, title: str
) -> Picture:
    """Draw one line for each series. A baseline is dashed."""
    figure, ax = new_figure(6.6, 3.2)
    styles = zip(series.items(), _colours([*series]), cycle("os^"), strict=False)
    for (name, y), colour, marker in styles:
        dashes = "--" if colour == GREY else "-"
        ax.plot(x, y, dashes, color=colour, marker=marker if len(x) < 30 else "", label=name)
    if 0 <= np.nanmin([*series.values()]) < 0.2 * np.nanmax([*series.values()]):
        ax.set_ylim(bottom=0)
    if all(float(value).is_integer() for value in x):
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if len(series) > 1:
        figure.legend(loc="outside lower center", ncols=min(3, len(series)), frameon=False)
    described = "; ".join(
        f"{name} starts at {y[0]:.3g}, peaks at {np.nanmax(y):.3g} and ends at {y[-1]:.3g}"
        for name, y in series.items()
    )
    return _finish(figure, ax, title, described, xlabel=xlabel, ylabel=ylabel)


def draw_padding(panels: Mapping[str, Sequence[Sequence[int]]]) -> Picture:
    """Draw the padding in some batches. A panel has batches, and a batch has its rows' lengths."""
    figure, axes = new_figure(7.2, 3.3, columns=len(panels))
    titles = []
    for ax, (name, batches) in zip(np.atleast_1d(axes), panels.items(), strict=True):
        top = 0.0
        for lengths in batches:
            edges = top + np.arange(len(lengths) + 1)
            ax.fill_betweenx(
                edges[[0, -1]], max(lengths), fc=MASKED, hatch="////", ec="white", lw=0
            )
            ax.stairs(lengths, edges, orientation="horizontal", fill=True, color=NEUTRAL[0])
            top = edges[-1] + 0.12 * len(lengths)
        padding = 1 - sum(map(sum, batches)) / sum(len(b) * max(b) for b in batches)
        titles.append(f"{name}: {padding:.0%} padding")
        ax.set_title(titles[-1], size=10)
        ax.set(xlabel="tokens", yticks=[], xlim=(0, None), ylim=(top, 0))
    figure.axes[0].set_ylabel("blocks, batch by batch")
    figure.suptitle("Text is solid, and padding is hatched", size=11)
    return Picture(figure, f"Batches as rectangles of text and padding. {'; '.join(titles)}.")


def draw_experiments(intervals: Sequence[Sequence[float]], truth: float) -> Picture:
    """Draw each experiment's confidence interval. One that includes zero has a hollow dot."""
    figure, ax = new_figure(7.2, 3.2)
    significant = [not low <= 0 <= high for low, high in intervals]
    for x, (low, high) in enumerate(intervals, start=1):
        is_significant = significant[x - 1]
        colour = NEUTRAL[0] if is_significant else NEUTRAL[1]
        ax.plot([x, x], [low, high], c=colour, lw=2 if is_significant else 1)
        ax.plot(x, (low + high) / 2, "o", c=colour, mfc=colour if is_significant else "white", ms=5)
    ax.axhline(0, c="black", lw=1, label="no difference", zorder=1)
    ax.axhline(truth, c=GREY, ls="--", lw=1, label="the true gain", zorder=1)
    ax.set_ylim(truth - 9, truth + 9)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    title = f"{sum(significant)} of {len(intervals)} experiments see a difference (filled dots)"
    described = f"The true gain is {truth:g}"
    return _finish(figure, ax, title, described, xlabel="experiment", ylabel="measured gain")


def draw_flow(
    steps: Mapping[str, str], title: str, skips: Sequence[tuple[int, int]] = (), loop: bool = False
) -> Picture:
    """Draw boxes from left to right, with a note under each. `skips` are residual connections."""
    n = len(steps)
    figure, ax = new_figure(min(9.0, 1.6 * n), 2.3)
    ax.set(xlim=(-0.5, n - 0.5), ylim=(-0.95, 1.0))
    ax.axis("off")
    arrow = {"arrowstyle": "-|>", "color": NEUTRAL[2], "lw": 1.3, "shrinkA": 0}
    for x, (name, note) in enumerate(steps.items()):
        fill = MASKED if x in (0, n - 1) and not loop else PALE
        style = "round,pad=0,rounding_size=0.05"
        ax.add_patch(FancyBboxPatch((x - 0.4, -0.3), 0.8, 0.6, style, fc=fill, ec=GREY))
        ax.text(x, 0, name.strip(), ha="center", va="center", size=9.5, parse_math=False)
        ax.text(x, -0.42, note, ha="center", va="top", size=8.5, color=GREY, parse_math=False)
        if x > 0:
            ax.annotate("", (x - 0.4, 0), (x - 0.6, 0), arrowprops=arrow | {"shrinkB": 0})
    arcs = [*skips, (n - 1, 0)] if loop else skips
    for start, end in arcs:
        left = start if loop else start + 0.1
        ax.plot([left, left, end - 0.1], [0.3, 0.7, 0.7], color=NEUTRAL[2], lw=1.3)
        ax.annotate("", (end - 0.1, 0.3), (end - 0.1, 0.7), arrowprops=arrow)
    figure.suptitle(title, size=11)
    names = ", then ".join(" ".join(name.split()) for name in steps)
    return Picture(figure, f"{title}: {names}.")
