"""Each check accepts the solution that the learner reads, and names the mistake in wrong ones."""

from importlib import import_module

import pytest

from spanbert_lite.course.exercises import CHECK_MODULES
from tests.course.notebooks import PATHS, checked, defined, read, solutions, tagged
from tests.course.wrong_answers import WRONG

pytestmark = pytest.mark.usefixtures("no_answers")
EXERCISES = [(read(path), name) for path in PATHS for name in solutions(read(path))]


@pytest.mark.parametrize(("notebook", "name"), EXERCISES, ids=[name for _, name in EXERCISES])
def test_exercise(notebook, name):
    solution = solutions(notebook)[name]
    [stub] = [c.source for c in tagged(notebook, "exercise") if defined(c.source) == [name]]
    assert checked(stub, notebook).startswith(f"○ {name}: not written yet")
    assert len(WRONG[name]) >= 2
    for old, new, words in WRONG[name]:
        assert old in solution
        message = checked(f"{solution.replace(old, new)}\nlesson.check({name})", notebook)
        assert message.startswith("✗") and words in message, (new, message)
    assert checked(f"{solution}\nlesson.check({name})", notebook).startswith(f"✓ {name}: passed.")


@pytest.mark.parametrize(("path", "module"), list(zip(PATHS, CHECK_MODULES, strict=True)))
def test_every_check_has_an_exercise_with_a_hint(path, module):
    notebook, checks = read(path), import_module(f"spanbert_lite.course.checks.{module}").EXERCISES
    assert list(solutions(notebook)) == list(checks) and len(checks) >= 3
    assert all("<summary>Hint" in cell.source for cell in tagged(notebook, "solution"))
