"""The data sets and models that the lessons use: which are here, and getting the rest."""

import gzip
import json
import zlib
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open

from spanbert_lite.course.catalogue import catalogue, data_folder, fetch
from spanbert_lite.models.hub import download_model, local_model
from spanbert_lite.report import InputError


@dataclass(frozen=True)
class Item:
    name: str
    description: str
    credit: str
    licence: str
    megabytes: float
    for_laptops: bool  # the lessons need it at laptop size
    may_be_shared: bool  # its licence allows a copy on a workshop's stick
    is_model: bool

    @property
    def weights(self) -> bool:
        return not self.name.endswith(":tokenizer")

    @property
    def hub_name(self) -> str:
        return self.name.removesuffix(":tokenizer")

    def place(self, folder: Path) -> Path:
        """Where it belongs in a data folder."""
        return folder / (
            f"models/{self.hub_name}" if self.is_model else catalogue()[self.name]["file"]
        )

    def is_here(self) -> bool:
        if self.is_model:
            return local_model(self.hub_name, self.weights) is not None
        return self.place(data_folder()).is_file()

    def damaged_file(self) -> Path | None:
        """The first of its files that does not open, as when a copy was cut short."""
        folder = local_model(self.hub_name, self.weights) if self.is_model else None
        for file in sorted(folder.iterdir()) if folder else [self.place(data_folder())]:
            try:
                if file.suffix == ".safetensors":
                    safe_open(file, "numpy")
                elif file.suffix in (".gz", ".json"):
                    (gzip.decompress if file.suffix == ".gz" else json.loads)(file.read_bytes())
            except (OSError, EOFError, ValueError, zlib.error, SafetensorError):
                return file
        return None

    def download(self) -> None:
        if self.is_model:
            download_model(self.hub_name, self.place(data_folder()), self.weights)
        else:
            fetch(self.name)


def items() -> list[Item]:
    found = []
    for kind in ("data_sets", "models"):
        for name, entry in catalogue(kind).items():
            size = entry.get("bytes") or sum(part["bytes"] for part in entry["parts"])
            keys = ("description", "credit", "licence", "for_laptops", "may_be_shared")
            facts = {key: entry[key] for key in keys}
            found.append(Item(name, megabytes=size / 1e6, is_model=kind == "models", **facts))
    return found


def chosen(names: list[str]) -> list[Item]:
    """Items by name. `laptop` stands for all that the lessons need at that size."""
    known = {item.name: [item] for item in items()}
    known |= {"laptop": [item for item in items() if item.for_laptops], "all": items()}
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"There is no {unknown[0]!r}. The names are: {', '.join(known)}.")
    return list(dict.fromkeys(item for name in names for item in known[name]))
