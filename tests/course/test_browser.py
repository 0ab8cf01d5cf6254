"""One lesson as a learner meets it: in JupyterLab, in a real browser."""

import re

import nbformat
import pytest
from playwright.sync_api import expect

from tests.course.browser import CHROMIUM, cell_with, jupyterlab, run_all, run_cell
from tests.course.notebooks import PATHS, read, solutions, tagged
from tests.helpers import unavailable

HOSTILE = "<script>window.ran = 1</script> <img src=x onerror='window.ran = 1'> $x$ and $$y$$"
PASSAGE_BOX = f"""\
from spanbert_lite.tasks.qa.predictor import Answer
def show(passage={HOSTILE!r}):
    return Answer(passage[:8], 0, 8, 1.0, 0.0, passage)
display(show(), lesson.explore(show, passage=str))"""


@pytest.mark.lesson
@pytest.mark.browser
def test_a_learner_runs_explores_fails_and_passes(tmp_path, no_answers):
    if not CHROMIUM:
        unavailable("no Chromium on the path")
    notebook = read(next(path for path in PATHS if path.name.startswith("05")))
    tagged(notebook, "parameters")[0].source = 'SIZE = "smoke"'
    notebook.cells.append(nbformat.v4.new_code_cell(PASSAGE_BOX))
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        cell.outputs, cell.execution_count = [], None
    nbformat.write(notebook, tmp_path / "lesson.ipynb")

    with jupyterlab(tmp_path) as open_notebook:
        page = open_notebook("lesson.ipynb")
        run_all(page)
        tally = page.locator(".jp-CodeCell").nth(-2)
        expect(tally).to_contain_text("0 of 4 exercises passed")

        explorer = page.locator(".widget-vbox", has_text="sampler")
        explorer.scroll_into_view_if_needed()
        picture = explorer.locator("img")
        before = picture.get_attribute("src")
        explorer.locator(".widget-slider", has_text="seed").locator(".noUi-target").click()
        expect(picture).not_to_have_attribute("src", before)
        explorer.locator("input[type=text]").fill("the end of the road")
        page.keyboard.press("Enter")
        expect(picture).to_have_attribute("alt", re.compile("of 5 tokens"))

        shown = page.locator(".jp-CodeCell").last.locator(".jp-OutputArea")
        shown.scroll_into_view_if_needed()
        expect(shown.locator("p", has=page.locator("mark"))).to_have_text([HOSTILE] * 2)
        expect(shown.locator("mjx-container, img, script")).to_have_count(0)
        assert page.evaluate("window.ran") is None

        exercise = cell_with(page, "def merge(")
        right = solutions(notebook)["merge"] + "\nlesson.check(merge)"
        run_cell(page, exercise, right.replace("[1] + 1", "[1]"))
        expect(exercise.locator(".jp-OutputArea")).to_contain_text("✗ merge")
        expect(exercise.locator(".jp-OutputArea")).to_contain_text("touch")
        run_cell(page, exercise, right)
        expect(exercise.locator(".jp-OutputArea")).to_contain_text("✓ merge: passed")
        assert (no_answers / "merge.py").is_file()
        run_cell(page, tally, "lesson.tally()")
        expect(tally).to_contain_text("1 of 4 exercises passed")
