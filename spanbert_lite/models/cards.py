"""A run's model card: where the model came from, and the licence that it inherits."""

import re
from pathlib import Path

CARD = "README.md"
SECOND_CARD = "MODEL_CARD.md"  # where the card goes if the user has a README.md of their own
_AS_WRITTEN = re.compile(
    r"---\nlibrary_name: transformers\ntags: \[spanbert-lite\]\n(license: .*\n)?---\n\n"
    r".*\n\nIt .*\nThe terms of the training text may apply too\.\n"
)


def is_users_text(card: Path) -> bool:
    """Whether the user wrote this file, or added to our card."""
    return card.is_file() and not _AS_WRITTEN.fullmatch(card.read_text("utf-8", errors="replace"))


def write_model_card(folder: Path, summary: str, origin: str | None, licence: str | None) -> None:
    if origin is None:
        terms = "It was trained from scratch, so it inherits no other model's licence."
    elif licence:
        terms = f"It continues {origin}, and inherits that model's licence, {licence}."
    else:
        terms = f"It continues {origin}, which states no licence. Check its terms before sharing."
    header = ["library_name: transformers", "tags: [spanbert-lite]"]
    header += [f"license: {licence}"] if licence else []
    lines = ["---", *header, "---", "", summary, "", terms]
    lines += ["The terms of the training text may apply too.", ""]
    (folder / CARD).write_text("\n".join(lines), encoding="utf-8", newline="\n")


def lineage(name: str | Path, folder: Path) -> str:
    """The model that a run began from, and those before it. None is named by a whole local path."""
    path = Path(name).expanduser()
    parent = f"`{path.resolve().name if path.exists() else name}`"
    earlier = re.search(r"^It continues (`.*`)", _card(folder), re.MULTILINE)
    return f"{parent}, which continues {earlier[1]}" if earlier else parent


def inherited_licence(name: str | Path, folder: Path) -> str | None:
    """The licence in a model's card. The released SpanBERT models have no card."""
    if found := re.search(r"^license:\s*(?:- )?['\"]?([\w.-]+)", _card(folder), re.MULTILINE):
        return found[1]
    return "cc-by-nc-4.0" if re.search("spanbert-(base|large)-cased", str(name)) else None


def _card(folder: Path) -> str:
    card = folder / SECOND_CARD if (folder / SECOND_CARD).is_file() else folder / CARD
    return card.read_text(encoding="utf-8", errors="replace") if card.is_file() else ""
