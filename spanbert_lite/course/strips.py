"""Figures that lay out a text as a row of boxes, with one box for each subword token.

An argument named `pieces` holds those tokens, as strings.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from string import ascii_uppercase
from typing import Any

import numpy as np
from matplotlib.colors import to_hex, to_rgb
from matplotlib.patches import Rectangle

from spanbert_lite.display.plots import (
    COPY,
    GREY,
    MASKED,
    MLM,
    PALE,
    SBO,
    Picture,
    drawable,
    new_figure,
)
from spanbert_lite.masking.spans import merge_spans
from spanbert_lite.report import InputError, counted
from spanbert_lite.text.spans import TokenSpan
from spanbert_lite.text.tokenizer import TextTokenizer
from spanbert_lite.text.words import WordStarts

Span = tuple[int, int]  # (s, e) in tokens, where e is inclusive
_COLUMNS = 104  # characters across a figure
_WIDTH = 8.0  # inches
_MAX_TOKENS = 150
_TEXT: dict[str, Any] = {"ha": "center", "va": "center", "parse_math": False, "family": "monospace"}


@dataclass
class _Box:
    text: str
    fill: str = PALE
    edge: str = "#b8bfc6"
    below: str = ""
    joined: bool = False  # the token continues a word, so there is no gap before it

    def __post_init__(self) -> None:
        self.text = drawable(self.text)

    @property
    def width(self) -> float:
        return max(len(self.text), 0.75 * len(self.below)) + 0.9


def _boxes(pieces: Sequence[str]) -> list[_Box]:
    return [_Box(piece, joined=piece.startswith("##")) for piece in pieces]


def draw_pieces(tokenizers: Mapping[str, Any], text: str, span: Span | None = None) -> Picture:
    """Draw how each tokenizer splits `text`, with offsets. The tokens of `span` are marked."""
    rows = {}
    for name, tokenizer in tokenizers.items():
        ids, offsets = TextTokenizer(tokenizer).with_offsets(text)
        starts = WordStarts(tokenizer)(ids)
        boxes = [
            _Box(piece, below=f"{start}:{end}", joined=not starts_word)
            for piece, (start, end), starts_word in zip(
                tokenizer.convert_ids_to_tokens(ids.tolist()), offsets, starts, strict=True
            )
        ]
        summary = f"{counted(len(ids), 'token')}, {counted(starts.sum(), 'word')}"
        if span:
            summary = f"the span {span}"
            for box in boxes[span[0] : span[1] + 1]:
                box.fill, box.edge = MASKED, "black"
        rows[f"{name}: {summary}"] = boxes
    key = "There is a gap between words. Under each token are its offsets, start:end."
    return _draw(rows, key, "A text cut into tokens, with character offsets")


def draw_masks(
    rows: Mapping[str, tuple[Sequence[str], Sequence[TokenSpan]]],
    boundaries: bool = False,
    key: str = "Amber with a black edge: masked.",
) -> Picture:
    """Draw masked spans. `rows` maps the title of each row to its tokens and its spans."""
    drawn = {}
    for title, (pieces, spans) in rows.items():
        boxes = _boxes(pieces)
        for i, box in enumerate(boxes):
            box.below = str(i)
        for s, e in merge_spans(spans):
            for box in boxes[s : e + 1]:
                box.fill, box.edge = MASKED, "black"
            if boundaries and s > 0 and e < len(boxes) - 1:
                for box in (boxes[s - 1], boxes[e + 1]):
                    box.fill, box.edge = "white", SBO
        drawn[title] = boxes
    if boundaries:
        key += " White with an orange edge: a boundary."
    return _draw(drawn, key, "A text with its masked tokens marked")


def draw_mentions(
    pieces: Sequence[str], masked: Sequence[int], referents: Mapping[int, Sequence[int]], title: str
) -> Picture:
    """Draw masked mentions. `referents` maps each one's position to those it may copy from."""
    boxes = _boxes(pieces)
    for i in masked:
        boxes[i].fill, boxes[i].edge = MASKED, "black"
    for name, (i, others) in zip(cycle(ascii_uppercase), sorted(referents.items())):
        boxes[i].below = f"{name}?"
        for j in others:
            boxes[j].fill, boxes[j].edge, boxes[j].below = "white", COPY, name
    key = "Amber: masked. The mention marked A? may copy from any green-edged token marked A."
    return _draw({title: boxes}, key, "A text with its hidden mentions and their referents")


def draw_copying(pieces: Sequence[str], i: int, rows: Mapping[str, Any]) -> Picture:
    """Draw copying. Each row has the probability that the mask at i copies from each token."""
    drawn = {}
    for title, p in rows.items():
        boxes, shares = _boxes(pieces), np.asarray(p).tolist()
        for box, share in zip(boxes, shares, strict=True):
            box.below = f"{share:.0%}" if share >= 0.05 else ""
            box.fill = to_hex(1 - 0.8 * share**0.6 * (1 - np.array(to_rgb(COPY))))
        boxes[i] = _Box("[MASK]", MASKED, "black", boxes[i].below)
        best = int(np.argmax(shares))
        source = "itself" if best == i else f"“{drawable(pieces[best])}”"
        drawn[f"{title}: {shares[best]:.0%} on {source}"] = boxes
    key = f"The mask hides “{drawable(pieces[i])}”. Greener tokens are more likely sources."
    return _draw(drawn, key, "Where a hidden mention copies from")


def _draw(rows: Mapping[str, list[_Box]], key: str, alt: str) -> Picture:
    """Lay out each row of boxes under its title, wrapping long rows, and write `key` below them."""
    placed, titles, y = [], [], 0.0
    for title, boxes in rows.items():
        if not boxes:
            raise InputError("Type some text.")
        if len(boxes) > _MAX_TOKENS:
            title += f" (the first {_MAX_TOKENS} of {len(boxes):,} tokens are drawn)"
            boxes = boxes[:_MAX_TOKENS]
        titles.append((y, title))
        x, y = 0.0, y + 1.0
        for box in boxes:
            x += 0 if box.joined or x == 0 else 0.9
            if x + box.width > _COLUMNS:
                x, y = 0.0, y + 1.65
            placed.append((x, y, box))
            x += box.width
        y += 1.95
    if any(re.search("<[0-9A-F]{2,5}>", box.text) for *_, box in placed):
        key += "\nA character that the font lacks is drawn as its Unicode number, such as <706F>."
        y += 0.4
    figure, ax = new_figure(_WIDTH, 0.25 * (y + 1.2))
    ax.set(xlim=(-0.5, _COLUMNS + 0.5), ylim=(y + 0.4, -0.5))
    ax.axis("off")
    for top, title in titles:
        ax.text(0, top, title, va="center", size=9.5, weight="bold", parse_math=False)
    for x, middle, box in placed:
        line = {SBO: 2, COPY: 2, "black": 0.9}.get(box.edge, 0.6)
        style: dict[str, Any] = {"fc": box.fill, "ec": box.edge, "lw": line, "zorder": line}
        ax.add_patch(Rectangle((x, middle - 0.45), box.width, 0.9, **style))
        ax.text(x + box.width / 2, middle, box.text, size=8.8, **_TEXT)
        ax.text(x + box.width / 2, middle + 0.8, box.below, size=6.5, color=GREY, **_TEXT)
    ax.text(0, y, key, va="center", size=8.5, color=GREY)
    return Picture(figure, f"{alt}. {'; '.join(title for _, title in titles)}.")


def draw_heads(
    pieces: Sequence[str], span: TokenSpan, i: int, reads: Mapping[str, Sequence[int]]
) -> Picture:
    """Draw the model from bottom to top, with an arrow from each hidden state that a head reads."""
    s, e = span
    first = max(0, min(s - 4, len(pieces) - 16))  # of a long text, draw the part around the span
    total, pieces = len(pieces), [drawable(piece)[:14] for piece in pieces[first : first + 16]]
    alt = "; ".join(f"{head} reads the hidden states at {list(at)}" for head, at in reads.items())
    alt = f"For position {i} of the span {span}: {alt}."
    s, e, i = s - first, e - first, i - first
    reads = {head: [t - first for t in read if 0 <= t - first < 16] for head, read in reads.items()}
    shown = ["[MASK]" if s <= t <= e else piece for t, piece in enumerate(pieces)]
    boxes = [_Box(text.center(3)) for text in shown]
    edges = [0.0]
    for box in boxes:
        edges.append(edges[-1] + box.width + 0.5)
    width = edges[-1] - 0.5
    centres = [left + box.width / 2 for left, box in zip(edges, boxes, strict=False)]
    size = min(9.5, 8.8 * _COLUMNS / width)

    figure, ax = new_figure(_WIDTH, 3.1)
    ax.set(xlim=(-1, width + 1), ylim=(-0.9, 7.7))
    ax.axis("off")
    ax.add_patch(Rectangle((0, 1.35), width, 1.1, fc="#d7dee5", zorder=2))
    ax.text(
        width / 2, 1.9, "encoder: every position attends to every other", ha="center", va="center"
    )
    colours = {t: {"MLM": MLM, "SBO": SBO}[head] for head, read in reads.items() for t in read}
    for t, (box, left, x) in enumerate(zip(boxes, edges, centres, strict=False)):
        hidden = s <= t <= e
        ax.plot([x, x], [0.8, 3.0], color=GREY, lw=0.7, zorder=1)
        fill, edge = (MASKED, "black") if hidden else (PALE, "none")
        ax.add_patch(Rectangle((left, 0), box.width, 0.8, fc=fill, ec=edge))
        ax.text(x, 0.4, box.text, size=size, **_TEXT)
        ax.text(x, -0.5, pieces[t] if hidden else "", size=size - 1.5, color=GREY, **_TEXT)
        edge = colours.get(t, GREY)
        line = 2.2 if t in colours else 0.9
        ax.add_patch(Rectangle((left, 3), box.width, 0.8, fc="white", ec=edge, lw=line))
        ax.text(x, 3.4, f"$x_{{{first + t}}}$", ha="center", va="center", size=size + 1)
    for head, read in reads.items():
        colour, height = (MLM, 5.1) if head == "MLM" else (SBO, 7.0)
        extra = f" at offset {i - s}" if head == "SBO" else ""
        label = ax.text(
            min(max(centres[i], 0.17 * width), 0.83 * width),
            height,
            f"{head}{extra} → {pieces[i]}?",
            size=9.5,
            bbox={"boxstyle": "round", "fc": "white", "ec": colour, "lw": 2},
            zorder=4,
            **_TEXT,
        )
        for t in read:
            bend, anchor = 0.0, (0.5, -0.3)
            if head != "MLM":  # SBO's arrows curve around MLM's label
                bend, anchor = (-0.3, (0.8, -0.3)) if t > i else (0.3, (0.2, -0.3))
            arrow = {"arrowstyle": "<|-", "color": colour, "lw": 1.6}
            arrow["connectionstyle"] = f"arc3,rad={bend}"
            ax.annotate("", (centres[t], 3.8), anchor, textcoords=label, arrowprops=arrow)
    if len(pieces) < total:
        note = f"Tokens {first} to {first + len(pieces) - 1} of {total} are drawn"
        figure.suptitle(note, size=9, color=GREY)
    return Picture(figure, f"The encoder and two heads. {alt}")
