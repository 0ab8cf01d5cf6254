import pytest

from spanbert_lite import InputError
from spanbert_lite.course.widgets import EXCERPT_TOKENS, bracketed, excerpt, what_was_read


def test_brackets_mark_spans_in_either_order():
    text, spans = bracketed("A {big flood} came from the [storm].", "[]", "{}")
    assert [text[start:end] for start, end in spans] == ["storm", "big flood"]
    assert text == "A big flood came from the storm."


@pytest.mark.parametrize("text", ["a b", "[a] [b] {c}", "]a[ {b}", "[ ] {b}", "[a {b] c}"])
def test_unclear_brackets_are_refused(text):
    with pytest.raises(InputError):
        bracketed(text, "[]", "{}")


@pytest.mark.parametrize("start", [0, 5, 400, 990])
def test_an_excerpt_is_full_holds_its_spans_and_says_what_it_left_out(start):
    part = excerpt(1000, [(start + 7, start + 9), (start, start)])
    assert part.start <= start < start + 9 < part.stop == part.start + EXCERPT_TOKENS
    assert "of 1,000" in what_was_read(part, 1000)
    assert what_was_read(excerpt(20, [(3, 4)]), 20) == ""
