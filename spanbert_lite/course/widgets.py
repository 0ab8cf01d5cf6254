"""The lessons' interactive parts: controls for a drawing function, and text that a learner types.

The controls use only what ipywidgets 7 and 8 share, because Colab has version 7.
"""

import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any

from spanbert_lite.display.html import paragraph
from spanbert_lite.display.plots import Picture
from spanbert_lite.report import InputError

EXCERPT_TOKENS = 256


class Explorer:
    """Calls `draw` again whenever a control changes, starting from its default arguments.

    A control is `str` for a text box, a list for a menu, or (low, high, step) for a slider.
    """

    def __init__(self, draw: Callable[..., Any], controls: dict[str, Any]):
        import ipywidgets

        self.draw = draw
        defaults = inspect.signature(draw).parameters
        self.controls = {
            name: _control(ipywidgets, name, kind, defaults[name].default)
            for name, kind in controls.items()
        }
        self.view = ipywidgets.HTML()
        self.widget = ipywidgets.VBox([*self.controls.values(), self.view])
        for control in self.controls.values():
            control.observe(self.redraw, names="value")
        self.redraw()

    def redraw(self, _change: Any = None) -> None:
        try:
            result = self.draw(**{name: control.value for name, control in self.controls.items()})
        except InputError as error:
            self.view.value = paragraph(str(error))
        except Exception as error:  # a front end hides a callback's traceback in its log
            self.view.value = paragraph(f"{type(error).__name__}: {error}")
            raise
        else:
            self.view.value = result.html() if isinstance(result, Picture) else result._repr_html_()


def _control(widgets: Any, name: str, kind: Any, value: Any) -> Any:
    options = {
        "value": value,
        "description": name.replace("_", " "),
        "style": {"description_width": "9em"},
        "layout": {"width": "95%" if kind is str else "34em", "max_width": "60em"},
    }
    if kind is str:
        if name == "passage":  # it redraws when the learner clicks outside it
            return widgets.Textarea(continuous_update=False, rows=5, **options)
        return widgets.Text(continuous_update=False, **options)
    if isinstance(kind, list):
        return widgets.Dropdown(options=kind, **options)
    low, high, step = kind
    slider = widgets.IntSlider if isinstance(step, int) else widgets.FloatSlider
    return slider(min=low, max=high, step=step, continuous_update=False, **options)


def bracketed(text: str, *brackets: str) -> tuple[str, list[tuple[int, int]]]:
    """Remove brackets such as "[]". Return the text, and the [start, end) that each pair held."""
    symbols = re.compile(f"[{re.escape(''.join(brackets))}]")
    spans: list[tuple[int, int]] = []
    for opening, closing in map(list, brackets):
        a, b = text.find(opening), text.find(closing)
        if text.count(opening) != 1 or text.count(closing) != 1 or not text[a + 1 : b].strip():
            raise InputError(
                f"Put {opening}these brackets{closing} around exactly one span of the text."
            )
        start, end = (len(symbols.sub("", text[:place])) for place in (a, b))
        if any(start < other_end and other_start < end for other_start, other_end in spans):
            raise InputError("The marked spans must not overlap.")
        spans.append((start, end))
    return symbols.sub("", text), spans


def excerpt(n: int, spans: Sequence[tuple[int, int] | None]) -> slice:
    """Choose up to `EXCERPT_TOKENS` of n tokens, with the inclusive `spans` in the middle."""
    if None in spans:
        raise InputError("A marked span has no visible character.")
    positions = [position for span in spans if span for position in span]
    spare = EXCERPT_TOKENS - (max(positions) + 1 - min(positions))
    if spare < 0:
        raise InputError(f"The marked text must lie within {EXCERPT_TOKENS} tokens.")
    start = max(0, min(min(positions) - spare // 2, n - EXCERPT_TOKENS))
    return slice(start, min(n, start + EXCERPT_TOKENS))


def what_was_read(part: slice, n: int) -> str:
    """Return a line for a figure's title if the model read only a `part` of the n tokens."""
    if part.stop - part.start == n:
        return ""
    return f"\nThe model read tokens {part.start + 1:,} to {part.stop:,} of {n:,}"
