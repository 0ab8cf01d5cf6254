"""Controls for a plain drawing function. Uses only what ipywidgets 7 and 8 share."""

import inspect
from collections.abc import Callable
from typing import Any

from spanbert_lite.display.html import paragraph
from spanbert_lite.display.plots import Picture
from spanbert_lite.report import InputError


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
    shared = {
        "value": value,
        "description": name.replace("_", " "),
        "style": {"description_width": "9em"},
        "layout": {"width": "95%" if kind is str else "34em", "max_width": "60em"},
    }
    if kind is str:
        if name == "passage":  # it redraws when the learner clicks outside it
            return widgets.Textarea(continuous_update=False, rows=5, **shared)
        return widgets.Text(continuous_update=False, **shared)
    if isinstance(kind, list):
        return widgets.Dropdown(options=kind, **shared)
    low, high, step = kind
    slider = widgets.IntSlider if isinstance(step, int) else widgets.FloatSlider
    return slider(min=low, max=high, step=step, continuous_update=False, **shared)
