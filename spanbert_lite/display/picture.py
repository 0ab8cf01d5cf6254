"""A finished figure with its alt text, and the colours that all figures share."""

import base64
import html
import io
import warnings
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font
from matplotlib.layout_engine import ConstrainedLayoutEngine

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


def new_figure(width: float = 7.5, height: float = 3.0, columns: int = 1) -> tuple[Figure, Any]:
    """A figure that pyplot does not know about, so it needs no screen and is never shown twice."""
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
    """Displays in a notebook as a PNG on white, which stays legible in a dark theme."""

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
