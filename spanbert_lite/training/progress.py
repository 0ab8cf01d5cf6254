"""How far a run has come, and the bar that shows it."""

from dataclasses import dataclass, field

from tqdm import tqdm

from spanbert_lite.report import is_main_process, progress_stream


@dataclass
class Progress:
    step: int = 0  # updates done
    tokens: int = 0
    seconds: float = 0.0  # what --minutes counts: updates, and evaluations and saves between them
    update_seconds: float = 0.0  # updates alone
    train: list[dict[str, float]] = field(default_factory=list)  # at most 200 points
    dev: list[dict[str, float]] = field(default_factory=list)  # the first is before training

    def point(self, figures: dict[str, float]) -> dict[str, float]:
        return {"step": self.step, "tokens": self.tokens, **figures}

    def has_blown_up(self) -> bool:
        """Is any latest loss more than twice what it was before training, and 5 nats more?"""
        return any(
            point.get(name, 0) > max(2 * first, first + 5)
            for point in self.train[-1:] + self.dev[-1:]
            for name, first in self.dev[0].items()
            if name.endswith("loss")
        )


def progress_bar(spent: float) -> tqdm:
    """A bar over the share of the budget, so that it knows the time left under any budget."""
    stream = progress_stream()
    return tqdm(
        total=1.0,
        initial=spent,
        bar_format="{percentage:3.0f}%|{bar:16}| {elapsed} gone, {remaining} left{postfix}",
        mininterval=0.5 if stream.isatty() else 3,
        miniters=0,
        smoothing=0,
        file=stream,
        disable=not is_main_process(),
    )


def describe(figures: dict[str, float]) -> str:
    return "  ".join(f"{name} {value:.3f}" for name, value in figures.items())
