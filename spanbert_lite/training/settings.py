"""Settings that every kind of training shares. The command line is generated from them."""

import math
from dataclasses import MISSING, dataclass, fields
from difflib import get_close_matches
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from types import UnionType
from typing import Any, ClassVar, Literal, Self, Union, get_args, get_origin

import numpy as np

from spanbert_lite.report import InputError

Device = Literal["auto", "cpu", "cuda", "mps"]
Dropout = Literal["always", "after-first-epoch", "never"]
MatrixLoss = Literal["softmax", "bce"]
Precision = Literal["auto", "fp32", "bf16", "fp16"]
BUDGETS = ("epochs", "max_steps", "max_tokens", "minutes")

# These change how or where a run is computed, not what it learns, so a resumed run may differ.
_FREE_ON_RESUME = {
    *("output_dir", "backup_dir", "resume", "overwrite", "save_steps", "evaluations"),
    *("micro_batch_size", "device", "precision", "gradient_checkpointing", "compile", "dry_run"),
    "defaults",  # each of its values is compared under its own name
    *("model", "tokenizer"),  # these are compared by content, so they may move
}
_SAME_JOB = {"warmup": "warmup_steps", "doc_stride": "overlap"}  # a flag, and a preset's rival


@dataclass(kw_only=True)
class TrainingSettings:
    PRESETS: ClassVar[dict[str, dict[str, Any]]] = {}  # defaults by name, for a `preset` field
    DATA: ClassVar[tuple[str, ...]] = ()  # files that Python may give as data instead

    output_dir: Path
    """Where the model, its metrics and its checkpoints go."""
    epochs: float | None = None
    """Passes over the data. The first budget to run out ends the run. With none: 3, or pmr's 1."""
    max_steps: int | None = None
    """A budget in updates."""
    min_steps: int | None = None
    """The fewest updates that --epochs may come to, for when there are very few examples."""
    max_tokens: int | None = None
    """A budget in tokens, padding not counted. The update that reaches it is the last."""
    minutes: float | None = None
    """A budget in training time. Preparation and the first and last evaluations are not counted."""
    batch_size: int = 32
    """Examples in one update, over all processes."""
    micro_batch_size: int | None = None
    """Examples in one forward pass. Lower it to save memory; the update stays the same."""
    gradient_checkpointing: bool = False
    """Compute each layer twice instead of keeping its activations. The update stays the same."""
    learning_rate: float | None = None
    """The peak rate. None picks one from the model's width."""
    warmup: float = 0.06
    """The share of the budget over which the rate rises. It then falls linearly to zero."""
    warmup_steps: int | None = None
    """The warm-up in updates instead. Needs a budget in steps, epochs or tokens."""
    weight_decay: float = 0.01
    """AdamW's decay, on all but biases and LayerNorm."""
    max_grad_norm: float = 1.0
    """Gradients are clipped to this norm."""
    dropout: Dropout = "always"
    """after-first-epoch leaves it off while every example is new, which is faster on a CPU."""
    seed: int = 0
    """Fixes new weights, the order of examples, masks and dropout."""
    device: Device = "auto"
    """auto is a CUDA GPU if there is one, otherwise the CPU."""
    precision: Precision = "auto"
    """auto is the fastest that the hardware has natively."""
    compile: bool = False
    """Fuse each layer's operations with torch.compile. It starts slowly, so it suits long runs."""
    evaluations: int = 10
    """How many times to measure the dev set during the run."""
    save_steps: int | None = None
    """Updates between checkpoints. None saves at each evaluation and every 15 minutes."""
    backup_dir: Path | None = None
    """Keep one checkpoint, and then the finished run, in a folder here too. --resume finds it."""
    resume: bool = False
    """Go on from the last checkpoint. Starts afresh when there is nothing to resume."""
    overwrite: bool = False
    """Replace a run that is already in the output folder."""
    dry_run: bool = False
    """Print the run's size, and estimates of its memory and time, instead of training."""

    @classmethod
    def recipe_defaults(cls, keywords: dict[str, Any]) -> dict[str, Any]:
        """The defaults that depend on the kind of run. A later release may improve them."""
        return {}

    @classmethod
    def required(cls) -> list[str]:
        return [f.name for f in fields(cls) if f.default is f.default_factory is MISSING]

    @classmethod
    def from_keywords(
        cls, keywords: dict[str, Any], defaults: dict[str, Any] | None = None
    ) -> Self:
        """A keyword wins over its preset's value, and both win over `recipe_defaults`.

        A resumed run passes the `defaults` that it began with, which its manifest has stored.
        """
        known = [field.name for field in fields(cls)]
        for name in keywords.keys() - known:
            guesses = get_close_matches(name, known, n=1)
            hint = f" Did you mean {guesses[0]!r}?" if guesses else ""
            raise InputError(f"There is no setting {name!r}.{hint}")
        for name in cls.required():
            if name not in keywords:
                raise InputError(f"The setting {name} is required.")
        keywords = {name: plain(value) for name, value in keywords.items()}
        preset = dict(cls.PRESETS.get(str(keywords.get("preset")), {}))
        for given, rival in _SAME_JOB.items():
            if keywords.get(given) is not None:
                preset.pop(rival, None)
        keywords = preset | keywords
        if defaults is None:
            defaults = cls.recipe_defaults(keywords)
        if keywords.get("preset") is None:
            keywords.pop("preset", None)  # so that the defaults may name one
        settings = cls(**defaults | keywords)
        vars(settings)["defaults"] = defaults  # not a field, because it is not a flag
        return settings

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.name not in self.DATA and not _fits(getattr(self, field.name), field.type):
                self.refuse(field.name, _described(field.type))
        self.output_dir = Path(self.output_dir).expanduser()
        self.require_positive(
            *("epochs", "max_steps", "max_tokens", "minutes", "batch_size", "micro_batch_size"),
            *("learning_rate", "max_grad_norm", "evaluations", "save_steps", "warmup_steps"),
            "min_steps",
        )
        self.require_zero_or_more("weight_decay", "seed")
        if self.backup and self.backup.resolve() == self.output_dir.resolve():
            self.refuse("backup_dir", "somewhere other than the folder that holds --output-dir")
        if not 0 <= self.warmup < 1:
            self.refuse("warmup", "a share of the run, from 0 to below 1")
        if not (self.epochs or self.max_steps or self.max_tokens or self.minutes):
            self.epochs = 3
        if self.warmup_steps and not (self.epochs or self.max_steps or self.max_tokens):
            raise InputError("--warmup-steps needs --epochs or --max-steps. Use --warmup instead.")

    @property
    def backup(self) -> Path | None:
        """The run's own folder inside --backup-dir."""
        if self.backup_dir is None:
            return None
        return Path(self.backup_dir).expanduser() / self.output_dir.resolve().name

    def refuse(self, name: str, expected: str) -> None:
        value = getattr(self, name)
        given = repr(value) if len(repr(value)) < 40 else f"a {type(value).__name__}"
        raise InputError(f"{flag(name)} must be {expected}, not {given}.")

    def require_positive(self, *names: str) -> None:
        for name in names:
            if getattr(self, name) is not None and getattr(self, name) <= 0:
                self.refuse(name, "above 0")

    def require_zero_or_more(self, *names: str) -> None:
        for name in names:
            if getattr(self, name) < 0:
                self.refuse(name, "0 or more")

    def drops_out(self, epoch: int) -> bool:
        return self.dropout == "always" or (self.dropout == "after-first-epoch" and epoch > 0)

    def inputs_at_once(self, processes: int) -> int:
        """The most examples in one process's forward pass."""
        return min(self.micro_batch_size or self.batch_size, math.ceil(self.batch_size / processes))

    def identity(self) -> dict[str, Any]:
        """The settings that a resumed run must share with the run that it continues."""
        return {name: value for name, value in vars(self).items() if name not in _FREE_ON_RESUME}

    def stored(self) -> dict[str, Any]:
        """For a run's manifest. People share that, so it has the names of files but no folders."""
        paths = {
            field.name: _without_folders(getattr(self, field.name))
            for field in fields(self)
            if "Path" in str(field.type) or field.name in ("model", "tokenizer")
        }
        return vars(self) | paths


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def plain(value: Any) -> Any:
    """A `Run` stands for its folder, and a NumPy number for a Python one."""
    if isinstance(value, np.generic):
        return value.item()
    return Path(value) if isinstance(value, PathLike) else value


def _without_folders(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(item, str | Path) for item in value):
        return [_without_folders(item) for item in value]
    if not isinstance(value, str | Path):
        return None if value is None else "a data set"
    path = Path(value).expanduser()
    return path.resolve().name if isinstance(value, Path) or path.exists() else value


def _fits(value: Any, kind: Any) -> bool:
    """Check a value from Python as the command line would."""
    origin, options = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return any(_fits(value, option) for option in options)
    if origin is Literal:
        return value in options
    if origin is list:
        return isinstance(value, list) and all(_fits(item, options[0]) for item in value)
    if kind in (int, float):
        return isinstance(value, Integral if kind is int else Real) and math.isfinite(value)
    return isinstance(value, str | Path if kind in (str, Path) else kind)


def _described(kind: Any) -> str:
    origin, options = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return _described(options[0])
    if origin is Literal:
        return "one of " + ", ".join(options)
    if origin is list and get_origin(options[0]) is Literal:
        return f"a list, each {_described(options[0])}"
    names = {int: "a whole number", float: "a number", bool: "True or False", str: "a string"}
    return names.get(kind, "one or more paths" if origin is list else "a path")
