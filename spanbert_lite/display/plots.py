"""Plots of runs and studies, and what all figures share: their colours, layout and alt text."""

import base64
import html
import io
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import EngFormatter, MaxNLocator

# From the Okabe-Ito palette, which colour-blind readers can tell apart.
MLM = "#0072b2"
SBO = "#d55e00"
NSP = "#cc79a7"
COPY = "#009e73"
MASKED = "#f5cf7a"
PALE = "#e9ecef"
GREY = "#666666"
NEUTRAL = ("#2a7f72", "#9a8fb8", "#333333")  # for series that are none of the above

_DPI = 130
_LOSS_COLOURS = {"mlm_loss": MLM, "sbo_loss": SBO, "nsp_loss": NSP, "copy_loss": COPY}
_SPLIT_STYLES: dict[str, dict[str, Any]] = {
    "train": {"label": "training", "alpha": 0.35, "lw": 1},
    "dev": {"label": "validation", "marker": "o", "ms": 4},
}


def new_figure(width: float = 7.5, height: float = 3.0, columns: int = 1) -> tuple[Figure, Any]:
    """Make a figure without pyplot, so that it needs no screen and is never shown twice."""
    margins = ConstrainedLayoutEngine(w_pad=0.1, h_pad=0.1)  # inches
    figure = Figure(figsize=(width, height), layout=margins, facecolor="white")
    axes = figure.subplots(1, columns, squeeze=False)[0]
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes[0] if columns == 1 else axes


def drawable(text: str) -> str:
    """Write a character that the figures' font lacks as its code point, not as an empty box."""
    font = get_font(findfont("DejaVu Sans Mono"))
    return "".join(c if c == "\n" or font.get_char_index(ord(c)) else f"<{ord(c):X}>" for c in text)


class Picture:
    """A finished figure with its alt text. It is a PNG on white, so it suits a dark theme too."""

    def __init__(self, figure: Figure, alt: str):
        buffer = io.BytesIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            figure.savefig(buffer, format="png", dpi=_DPI, metadata={"Software": None})
        self.png, self.alt = buffer.getvalue(), alt
        self.width = round(figure.get_figwidth() * 96)

    def save(self, path: str | Path) -> None:
        Path(path).write_bytes(self.png)

    def html(self) -> str:
        source = f"data:image/png;base64,{base64.b64encode(self.png).decode()}"
        size = f'width="{self.width}" style="max-width: 100%"'
        return f'<img src="{source}" alt="{html.escape(self.alt)}" {size}>'

    def _repr_png_(self) -> tuple[bytes, dict[str, Any]]:
        return self.png, {"width": self.width, "alt": self.alt}

    def __repr__(self) -> str:
        return f"Figure: {self.alt}"


def loss_plot(
    history: Mapping[str, Sequence[Mapping[str, float]]],
    unigram_loss: float | None = None,
    title: str = "",
) -> Picture:
    """Plot each loss term in its own panel: training as a pale line, and validation as dots."""
    names = list(
        dict.fromkeys(n for point in history["train"] for n in point if n.endswith("loss"))
    )
    figure, axes = new_figure(max(5.0, 3.9 * len(names)), 3.1, columns=len(names))
    alt = []
    for ax, name in zip(axes if len(names) > 1 else [axes], names, strict=True):
        colour, label = _LOSS_COLOURS.get(name, NEUTRAL[0]), name.removesuffix("_loss")
        label = label.upper() if len(label) <= 3 else label  # "MLM" and "QA", but "copy"
        for split, style in _SPLIT_STYLES.items():
            points = [point for point in history[split] if name in point]
            values = [point[name] for point in points]
            ax.plot([point["tokens"] for point in points], values, c=colour, **style)
        if values:  # the loop ends with the validation values
            alt.append(f"validation {label} loss goes from {values[0]:.2f} to {values[-1]:.2f}")
        if name == "sbo_loss" and unigram_loss is not None:
            ax.axhline(unigram_loss, color=GREY, ls="--", lw=1)
            ax.annotate(
                "unigram baseline",
                (1, unigram_loss),
                (0, 3),
                xycoords=ax.get_yaxis_transform(),
                textcoords="offset points",
                ha="right",
                size=8,
                color=GREY,
            )
        ax.set(xlabel="tokens trained on", ylabel=f"{label} loss (nats)")
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
        ax.locator_params(axis="x", nbins=5)
        ax.legend(loc="lower left", fontsize=8, framealpha=0.85, edgecolor="none")
    if title:
        figure.suptitle(title, fontsize=11)
    return Picture(figure, f"Loss against tokens trained on: {'; '.join(alt)}.")


def histograms(columns: Mapping[str, Sequence[int]], counting: str) -> Picture:
    """Plot a histogram of each list of integers. The top 1% are left out, to keep the scale."""
    figure, axes = new_figure(2.9 * len(columns), 2.7, columns=len(columns))
    for ax, (name, values) in zip(np.atleast_1d(axes), columns.items(), strict=True):
        top = int(np.percentile(values, 99)) + 1
        ax.hist(values, bins=np.arange(0.5, top + 1, max(1, top // 25)), color=NEUTRAL[0])
        ax.set(xlabel=name, ylabel=counting)
    medians = ", ".join(f"{name} {np.median(values):g}" for name, values in columns.items())
    return Picture(figure, f"Histograms of {counting}. The medians are: {medians}.")


def curves_plot(
    panels: Mapping[str, Mapping[str, Sequence[Sequence[float]]]], xlabel: str, title: str
) -> Picture:
    """Plot curves over x = 1, 2, 3, …. `panels[panel][name]` lists curves that share a style."""
    figure, axes = new_figure(max(5.0, 3.0 * len(panels)), 3.0, columns=len(panels))
    alt = []
    for ax, (label, series) in zip(np.atleast_1d(axes), panels.items(), strict=True):
        for (name, curves), colour, style in zip(
            series.items(), NEUTRAL, ["-o", "--s"], strict=False
        ):
            for k, curve in enumerate(curves):
                legend = name if k == 0 else "_nolegend_"
                ax.plot(range(1, len(curve) + 1), curve, style, c=colour, ms=3, label=legend)
            alt.append(f"{name} {label} ends at {np.mean([curve[-1] for curve in curves]):.3g}")
        ax.set(xlabel=xlabel, ylabel=label)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.axes[0].legend(frameon=False)
    figure.suptitle(title, size=11)
    return Picture(figure, f"{title}. On average, {'; '.join(alt)}.")


def interval_plot(
    panels: Mapping[str, Mapping[str, tuple[Sequence[float], Sequence[float]]]],
    title: str,
    zero: bool = False,
) -> Picture:
    """Plot means with confidence intervals. `panels[panel][label]` is `(values, (low, high))`.

    With `zero`, the mean's dot is hollow if its confidence interval includes zero.
    """
    labels = list(next(iter(panels.values())))
    width = 0.075 * max(map(len, labels)) + max(4.6, 1.85 * len(panels))
    figure, axes = new_figure(width, 1.35 + 0.34 * len(labels), columns=len(panels))
    alt = []
    for ax, (measure, rows) in zip(np.atleast_1d(axes), panels.items(), strict=True):
        for y, (label, (values, (low, high))) in enumerate(rows.items()):
            mean, fill = np.mean(values), "white" if zero and low <= 0 <= high else NEUTRAL[0]
            ax.plot([low, high], [y, y], c=NEUTRAL[0], lw=1.8)
            ax.plot(values, [y + 0.27] * len(values), "|", c=GREY, ms=5)
            ax.plot(mean, y, "o", c=NEUTRAL[0], mfc=fill, ms=4.5)
            alt.append(f"{label}, {measure}: {mean:.1f} ({low:.1f} to {high:.1f})")
        if zero:
            ax.axvline(0, c=GREY, ls="--", lw=1, zorder=0)
        ax.set(xlabel=measure.replace("_", " "), ylim=(len(labels) - 0.4, -0.6))
        ax.set_yticks(range(len(labels)), labels if ax is figure.axes[0] else [""] * len(labels))
        ax.locator_params(axis="x", nbins=4)
    key = "Ticks are single seeds."
    if zero:
        key += " A hollow dot's interval includes zero."
    figure.suptitle(f"{title}\n{key}", size=10)
    return Picture(figure, f"{title}. {'; '.join(alt)}.")
