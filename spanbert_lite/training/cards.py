"""A run's model card: where the model came from, and the licence that it inherits."""

import re
from pathlib import Path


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
    (folder / "README.md").write_text("\n".join(lines), encoding="utf-8", newline="\n")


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
    card = folder / "README.md"
    return card.read_text(encoding="utf-8", errors="replace") if card.is_file() else ""
