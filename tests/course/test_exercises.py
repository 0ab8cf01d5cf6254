"""Each check accepts the solution that the learner reads, and names the mistake in wrong ones."""

import pytest

from spanbert_lite.course.mine import all_checks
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


def test_each_exercise_has_one_check_and_each_check_has_one_exercise():
    assert sorted(name for _, name in EXERCISES) == sorted(all_checks())


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_a_lesson_has_three_or_more_exercises_with_hints(path):
    folded = tagged(read(path), "solution")
    assert len(folded) >= 3
    assert all("<summary>Hint" in cell.source for cell in folded)
