"""A run's model card, which says where the model came from and which licence it inherits."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import huggingface_hub

CARD = "README.md"
SECOND_CARD = "MODEL_CARD.md"  # where the card goes if the user has a README.md of their own
_METADATA: dict[str, Any] = {"library_name": "transformers", "tags": ["spanbert-lite"]}
# Stored runs have these sentences too, and `is_users_text` and `lineage` read them back.
_LAST_LINE = "The terms of the training text may apply too.\n"
_OUR_TEXT = re.compile(rf"\n.*\n\nIt .*\n{_LAST_LINE}")


def write_model_card(folder: Path, summary: str, origin: str | None, licence: str | None) -> None:
    if origin is None:
        terms = "It was trained from scratch, so it inherits no other model's licence."
    elif licence:
        terms = f"It continues {origin}, and inherits that model's licence, {licence}."
    else:
        terms = f"It continues {origin}, which states no licence. Check its terms before sharing."
    metadata = huggingface_hub.ModelCardData(**_METADATA, license=licence)
    card = huggingface_hub.ModelCard(f"---\n{metadata}\n---\n\n{summary}\n\n{terms}\n{_LAST_LINE}")
    card.save(folder / CARD)


def is_users_text(card: Path) -> bool:
    """Tell whether the user wrote this file, or added to the card that we wrote."""
    metadata, text = _read_card(card)
    metadata.pop("license", None)
    is_ours = metadata == _METADATA and _OUR_TEXT.fullmatch(text)
    return card.is_file() and not is_ours


def lineage(name: str | Path, folder: Path) -> str:
    """Name the model that a run began from, and the models before it.

    A local model is named by its folder alone, since a whole path could reveal private details.
    """
    path = Path(name).expanduser()
    parent = f"`{path.resolve().name if path.exists() else name}`"
    _, text = _read_card(_card_path(folder))
    earlier = re.search(r"^It continues (`.*`)", text, re.MULTILINE)
    return f"{parent}, which continues {earlier[1]}" if earlier else parent


def inherited_licence(name: str | Path, folder: Path) -> str | None:
    """Return the licence that a model's card states, or the first if it lists several."""
    metadata, _ = _read_card(_card_path(folder))
    if licence := metadata.get("license"):
        return str(licence[0] if isinstance(licence, list) else licence)
    # The released SpanBERT models have no card.
    return "cc-by-nc-4.0" if re.search("spanbert-(base|large)-cased", str(name)) else None


def _card_path(folder: Path) -> Path:
    return folder / SECOND_CARD if (folder / SECOND_CARD).is_file() else folder / CARD


def _read_card(path: Path) -> tuple[dict[str, Any], str]:
    """Return a card's metadata and text. A README that is not a valid card has no metadata."""
    content = path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
    if content.lstrip().startswith("---"):
        with suppress(Exception):  # a mistake in someone's README must not stop a run
            card = huggingface_hub.ModelCard(content, ignore_metadata_errors=True)
            return card.data.to_dict(), card.text
    return {}, content
