"""Figures for relations and coreference: a confusion matrix, mention scores and clusters."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from spanbert_lite.course.matrices import frame_cell, label_cells, write_cells
from spanbert_lite.display.html import Html, coloured_clusters, table
from spanbert_lite.display.plots import GREY, NEUTRAL, Picture, drawable, new_figure

Span = tuple[int, int]


def draw_confusion(
    counts: np.ndarray, names: Sequence[str], cell: tuple[int, int] | None = None
) -> Picture:
    """Draw a row for each gold label, shaded by shares of that row. `cell` gets a frame."""
    counts = np.asarray(counts)
    figure, ax = new_figure(6.4, 5.0)
    shares = counts / counts.sum(1, keepdims=True).clip(min=1)
    image = ax.imshow(shares, cmap="Greens", vmin=0, vmax=1, aspect="auto")
    write_cells(image, np.ma.masked_equal(counts, 0), "g")
    if cell:
        frame_cell(ax, *cell, line_width=3)
    label_cells(ax, names, names, turn={"rotation": 40, "ha": "right", "rotation_mode": "anchor"})
    ax.set(xlabel="predicted", ylabel="gold")
    errors = counts - np.diag(counts.diagonal())
    row, column = np.unravel_index(errors.argmax(), counts.shape)
    title = drawable(f"Most confused: {names[row]}, taken for {names[column]}")
    figure.suptitle(title, size=11, parse_math=False)
    return Picture(figure, f"A confusion matrix. {title}, {counts[row, column]:g} times.")


def open_cell(picture: Picture, found: Sequence[tuple[Any, str]], most: int = 6) -> Html:
    """Display the matrix above the examples `found` in one cell, each with its predicted label."""
    rows = [["sentence", "gold", "predicted"]]
    for example, predicted in found[:most]:
        text = example.text
        marked = sorted([(example.subject, "[]"), (example.object, "{}")], reverse=True)
        for (start, end), brackets in marked:
            text = f"{text[:start]}{brackets[0]}{text[start:end]}{brackets[1]}{text[end:]}"
        rows.append([text, str(example.label), predicted])
    note = f"{len(rows) - 1} of the {len(found)} in the framed cell."
    return Html(picture.html() + table(rows, note if found else "The framed cell is empty."))


def draw_spans(
    text: str, scores: Mapping[Span, float], kept: Sequence[Span], title: str, most: int = 14
) -> Picture:
    """Draw a short text's best spans as bars under it. A span is [start, end) in characters."""
    best = sorted(scores, key=lambda span: -scores[span])[:most]
    width = max(len(text), 40)
    figure, ax = new_figure(min(9.5, 1.2 + 0.115 * width), 1.1 + 0.28 * len(best))
    font = {"family": "monospace", "size": min(11, 880 / width), "parse_math": False}

    def write(start: int, end: int, row: float, colour: str) -> None:
        for k in range(start, end):  # a character at a time, so that the rows line up
            shown = " " if text[k].isspace() else text[k]
            shown = shown if drawable(shown) == shown else "?"
            ax.text(k + 0.5, row + 0.2, shown, ha="center", color=colour, **font)

    write(0, len(text), -1.3, "black")
    for row, (start, end) in enumerate(best):
        is_kept = (start, end) in kept
        look = {"fc": NEUTRAL[0]} if is_kept else {"fc": "white", "ec": GREY, "ls": "--"}
        ax.barh(row, end - start + 0.6, 0.82, start - 0.3, **look)
        write(start, end, row, "white" if is_kept else GREY)
    ax.set_yticks(range(len(best)), [f"{scores[span]:.1f}" for span in best])
    ax.set(xlim=(-0.8, width + 0.8), ylim=(len(best) - 0.4, -2), xticks=[], ylabel="mention score")
    ax.spines["bottom"].set_visible(False)
    ax.grid(axis="y", color="#eeeeee")
    ax.set_axisbelow(True)
    figure.suptitle(title, size=11, parse_math=False)
    return Picture(figure, f"{title}. Kept: {'; '.join(text[a:b] for a, b in kept[:most])}.")


def show_clusters(text: str, places: Sequence[Span], clusters: Sequence[Sequence[Span]]) -> Html:
    """Colour the clusters. `places` has each word's offsets, and a mention is (s, e) in words."""
    in_characters = [[(places[s][0], places[e][1]) for s, e in cluster] for cluster in clusters]
    return Html(coloured_clusters(text, in_characters))
