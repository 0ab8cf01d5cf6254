import numpy as np
import pytest

from spanbert_lite.course.links import draw_confusion, open_cell
from spanbert_lite.display.html import table
from spanbert_lite.tasks.relation.data import RelationExample


@pytest.mark.parametrize(
    ("count", "shown", "note"),
    [
        (0, 0, "The framed cell is empty."),
        (2, 2, "2 of the 2 in the framed cell."),
        (9, 6, "6 of the 9 in the framed cell."),
    ],
)
def test_an_opened_cell_shows_its_first_examples_and_counts_them(count, shown, note):
    example = RelationExample("1", "Rain caused floods", (0, 4), (12, 18), label="Cause")
    picture = draw_confusion(np.array([[3, count], [1, 4]]), ["Cause", "Other"], (0, 1))
    opened = open_cell(picture, [(example, "Other")] * count)
    rows = [["sentence", "gold", "predicted"]]
    rows += [["[Rain] caused {floods}", "Cause", "Other"]] * shown
    assert opened._repr_html_() == picture.html() + table(rows, note)
