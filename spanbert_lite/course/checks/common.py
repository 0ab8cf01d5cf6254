"""The tools with which a check compares a learner's answer with the right one.

A check is given the learner's function or class, and raises `Mistake` if it is wrong. Most checks
list `mistakes`: a dict from a hint to the result that one particular mistake would give. A hint
is shown only if the learner's result equals that result.
"""

import copy
import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

Mistakes = Mapping[str, Any]
Shapes = dict[str, tuple[int, ...]]  # the shape of each weight, by its name in `state_dict()`
Span = tuple[int, int]


class Mistake(Exception):
    """The answer is wrong. The message tells the learner why."""


def expect(condition: Any, message: str) -> None:
    if not condition:
        raise Mistake(message)


def same(a: Any, b: Any) -> bool:
    """Compare values. Lists, tuples, arrays and tensors are alike, and rounding is ignored."""
    a, b = (value.tolist() if hasattr(value, "tolist") else value for value in (a, b))
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, int | float) and isinstance(b, int | float):
        return math.isclose(a, b, rel_tol=1e-5, abs_tol=1e-4)
    return bool(a == b)


def compare(got: Any, wanted: Any, call: str, mistakes: Mistakes | None = None) -> None:
    """Raise `Mistake` unless `got` equals `wanted`. The message begins with `call`."""
    if same(got, wanted):
        return
    hint = next((hint for hint, result in (mistakes or {}).items() if same(got, result)), "")
    if got is None and not hint:
        hint = "Is a `return` missing?"
    shown_got, shown_wanted = _describe(got), _describe(wanted)
    if shown_got == shown_wanted:
        raise Mistake(f"{call} gave {shown_got}, with the wrong values. {hint}".strip())
    raise Mistake(f"{call} gave {shown_got}, but should give {shown_wanted}. {hint}".strip())


def _describe(value: Any) -> str:
    """Describe a result briefly: the first items of a list, or the shape of a large tensor."""
    is_table_of_ids = getattr(value, "dtype", None) == torch.long and value.ndim == 2
    if len(getattr(value, "shape", ())) > 1 and not is_table_of_ids:
        return f"a tensor of shape {tuple(value.shape)}"
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        inner = ", ".join(map(_describe, value[:12])) + (", …" if len(value) > 12 else "")
        return f"[{inner}]" if isinstance(value, list) else f"({inner})"
    if isinstance(value, float):
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    return repr(value)


def read_only(answer: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `answer` so that it fails if it changes an argument, which would spoil later cells."""

    def guarded(*arguments: Any) -> Any:
        copies = copy.deepcopy(arguments)
        result = answer(*copies)
        for after, before in zip(copies, arguments, strict=True):
            hint = (
                "Work on a copy of the list, such as `list(x)`."
                if isinstance(before, list | dict)
                else "Both `x[i] = y` and `x += y` write into x. Work on a copy of it."
            )
            expect(same(after, before), f"It changed an argument. {hint}")
        return result

    return guarded


def expect_result(answer: Any, arguments: list[Any], wanted: Any, mistakes: Mistakes) -> Any:
    """Call `answer` on arguments that are small enough to print. Check and return its result."""
    shown = [repr(x.tolist() if hasattr(x, "tolist") else x) for x in arguments]
    got = read_only(answer)(*arguments)
    compare(got, wanted, f"{answer.__name__}({', '.join(shown)})", mistakes)
    return got


def expect_whole_numbers(positions: Any) -> None:
    """Reject floats: 2.0 equals 2, but a later cell could not use it as an index."""
    is_whole = all(np.issubdtype(np.asarray(position).dtype, np.integer) for position in positions)
    expect(is_whole, "Positions must be whole numbers, and not floats.")


def expect_gradient(got: Any, hint: str = "Return a tensor: training needs its gradient.") -> None:
    expect(getattr(got, "requires_grad", False), hint)


class FiniteGenerator(np.random.Generator):
    """A random generator that stops an endless sampling loop, which would hang the kernel."""

    def __init__(self, seed: int):
        super().__init__(np.random.PCG64(seed))
        self.draws = 0

    def __getattribute__(self, name: str) -> Any:
        if name in ("integers", "random", "choice", "geometric", "uniform"):
            self.draws += 1
            expect(
                self.draws < 50_000,
                "Your loop never ends. Can every turn of it still mask something new?",
            )
        expect(name != "randint", "A NumPy generator has no `randint`. Use `rng.integers`.")
        return super().__getattribute__(name)


def expect_repeatable(draw: Callable[[np.random.Generator], Any]) -> None:
    """Check that the result of `draw` depends only on the generator that it is given."""
    for seed in range(60):
        expect(
            same(draw(FiniteGenerator(seed)), draw(FiniteGenerator(seed))),
            "The same `rng` gave two results. Draw only from it, not from np.random.",
        )


# An `nn.Module` is checked in two steps. `set_random_weights` gives it known weights. The check
# then computes the right output from those weights, and passes it to `expect_output`.


class Weights(dict[str, Tensor]):
    """A module's weights by name, with methods that apply its layers."""

    def part(self, name: str) -> "Weights":
        """Return the weights of one submodule, without its name in front."""
        keys = [key for key in self if key.startswith(f"{name}.")]
        return Weights({key.removeprefix(f"{name}."): self[key] for key in keys})

    def linear(self, name: str, x: Tensor) -> Tensor:
        return functional.linear(x, self[f"{name}.weight"], self[f"{name}.bias"])

    def norm(self, name: str, x: Tensor) -> Tensor:
        scale, shift = self[f"{name}.weight"], self[f"{name}.bias"]
        return functional.layer_norm(x, scale.shape, scale, shift, eps=1e-12)


def linear_shapes(name: str, inputs: int, outputs: int) -> Shapes:
    return {f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)}


def norm_shapes(name: str, size: int) -> Shapes:
    return {f"{name}.weight": (size,), f"{name}.bias": (size,)}


def prefixed(prefix: str, shapes: Shapes) -> Shapes:
    return {f"{prefix}.{name}": shape for name, shape in shapes.items()}


def set_random_weights(module: Any, shapes: Shapes, sizes: str) -> Weights:
    """Check that the module has exactly these weights, and give them random values."""
    expect(isinstance(module, nn.Module), "It must be a subclass of nn.Module.")
    own = module.state_dict()
    for key, shape in shapes.items():
        layer = key.removesuffix(".weight")
        expect(
            key in own,
            f"It has no `self.{layer}`. Use the names that the exercise gives. PyTorch finds "
            "layers in an nn.ModuleList and tensors in an nn.Parameter, but not plain ones.",
        )
        expect(
            own[key].shape == shape,
            f"With {sizes}, {key} has shape {tuple(own[key].shape)}, but should have {shape}."
            + (" (A Linear stores its weight as outputs × inputs.)" if len(shape) == 2 else ""),
        )
    extra = sorted(own.keys() - shapes.keys())
    expect(not extra, f"It has weights that the exercise does not ask for: {extra}.")
    distinct = len({parameter.data_ptr() for parameter in module.parameters()})
    expect(distinct == len(shapes), "Two layers share their weights. Make each one separately.")
    for layer in module.modules():
        expect(not isinstance(layer, nn.LayerNorm) or layer.eps == 1e-12, "Use eps=1e-12.")
    weights = {key: 0.5 * torch.randn(shape) for key, shape in shapes.items()}
    module.load_state_dict(weights)
    return Weights(weights)


def expect_output(
    module: Any,
    got: Any,
    wanted: Tensor,
    mistakes: Mistakes | None = None,
    unused: Collection[str] = (),
) -> None:
    """Check a module's output, and that a gradient reaches every weight but the `unused` ones."""
    expect(isinstance(got, Tensor), "forward must return a tensor. Is a `return` missing?")
    compare(got, wanted, "With known weights, forward", mistakes)
    expect_gradient(
        got, "Its result has no gradient. That is lost in .item(), .detach() and torch.no_grad()."
    )
    module.zero_grad()
    (got * torch.randn_like(got)).sum().backward()
    cut_off = [key for key, p in module.named_parameters() if p.grad is None and key not in unused]
    is_finite = all(p.grad is None or p.grad.isfinite().all() for p in module.parameters())
    expect(is_finite, "Its gradient is NaN. Is there a log of 0 or less, even in an unused cell?")
    expect(not cut_off, f"No gradient reaches {', '.join(cut_off)}, so it could never be trained.")


class ToyEncoder(nn.Module):
    """A tiny substitute for an encoder. Its hidden states depend on each of its arguments."""

    def __init__(self, vocab_size: int, hidden_size: int):
        super().__init__()
        self.embeddings = nn.ModuleDict({"words": nn.Embedding(vocab_size, hidden_size)})
        # Its weights, as they are named in a learner's module that holds it as `self.encoder`.
        self.shapes: Shapes = {"encoder.embeddings.words.weight": (vocab_size, hidden_size)}

    def forward(self, ids: Tensor, mask: Tensor, segments: Tensor | None = None) -> Tensor:
        is_mask = getattr(mask, "dtype", None) == torch.bool and mask.shape == ids.shape
        expect(is_mask, "The encoder's mask must be a tensor of booleans, with the shape of ids.")
        x = self.embeddings["words"](ids)
        real = x * mask[..., None]
        x = x + 0.3 * real.cumsum(1) + 0.3 * real.sum(1, keepdim=True)
        return x if segments is None else x + segments[..., None]
