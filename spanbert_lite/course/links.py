"""Figures for relations and coreference: a confusion matrix, and spans drawn under their words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.patches import Rectangle

from spanbert_lite.display.html import Html, coloured_clusters, table
from spanbert_lite.display.plots import GREY, NEUTRAL, SBO, Picture, drawable, new_figure
from spanbert_lite.tasks.relation.data import RelationExample

Span = tuple[int, int]


def draw_confusion(counts: np.ndarray, names: Sequence[str], cell: Span | None = None) -> Picture:
    """Rows are gold labels, and are shaded by their own shares. `cell` gets a frame."""
    counts = np.asarray(counts)
    figure, ax = new_figure(6.4, 5.0)
    shares = counts / counts.sum(1, keepdims=True).clip(min=1)
    ax.imshow(shares, cmap="Greens", vmin=0, vmax=1, aspect="auto")
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.6 else "black"
        ax.text(column, row, f"{count:g}" * bool(count), ha="center", va="center", color=colour)
    if cell:
        ax.add_patch(Rectangle((cell[1] - 0.5, cell[0] - 0.5), 1, 1, fill=False, ec=SBO, lw=3))
    labels = [drawable(name) for name in names]
    ax.set_yticks(range(len(names)), labels, parse_math=False)
    slanted = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(len(names)), labels, parse_math=False, **slanted)
    ax.set(xlabel="predicted", ylabel="gold")
    row, column = np.unravel_index((counts * (1 - np.eye(len(names)))).argmax(), counts.shape)
    title = f"Most confused: {labels[row]}, taken for {labels[column]}"
    figure.suptitle(title, size=11, parse_math=False)
    return Picture(figure, f"A confusion matrix. {title}, {counts[row, column]:g} times.")


@dataclass
class Opened:
    """A picture, with a table of examples under it."""

    picture: Picture
    rows: list[list[str]]
    note: str

    def _repr_html_(self) -> str:
        return self.picture.html() + table(self.rows, self.note)


def open_cell(
    picture: Picture, found: Sequence[tuple[RelationExample, str]], most: int = 6
) -> Opened:
    """`found` has the examples in one cell of the matrix, each with its predicted label."""
    rows = [["sentence", "gold", "predicted"]]
    for example, predicted in found[:most]:
        text = example.text
        marked = sorted([(example.subject, "[]"), (example.object, "{}")], reverse=True)
        for (start, end), pair in marked:
            text = f"{text[:start]}{pair[0]}{text[start:end]}{pair[1]}{text[end:]}"
        rows.append([text, str(example.label), predicted])
    shown = f"{len(rows) - 1} of the {len(found)} in the framed cell."
    return Opened(picture, rows, shown if found else "The framed cell is empty.")


def draw_spans(
    text: str, scores: Mapping[Span, float], kept: Sequence[Span], title: str, most: int = 14
) -> Picture:
    """The best spans of a short text, [start, end) in characters, each as a bar under its words."""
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
    """`places` has each word's [start, end) in the text, and a mention is (s, e) in words."""
    in_characters = [[(places[s][0], places[e][1]) for s, e in cluster] for cluster in clusters]
    return Html(coloured_clusters(text, in_characters))
