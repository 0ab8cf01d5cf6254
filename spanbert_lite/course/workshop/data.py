"""`spanbert-lite data`: list, download or pack what the lessons use."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from spanbert_lite.course.catalogue import data_folder, is_offline
from spanbert_lite.report import InputError, say, shown


@dataclass(kw_only=True)
class DataSettings:
    """List or download the lessons' data and models, or pack a workshop for a USB stick."""

    download: list[str] = field(default_factory=list)
    """Names from the list; or laptop, for all that the lessons need at that size; or all."""
    pack: Path | None = None
    """A folder to fill with the lessons, their data and models, and wheels."""
    platform: list[Literal["windows", "macos", "linux"]] = field(default_factory=list)
    """The systems to pack wheels for. macos is Apple silicon, and the others x86-64."""
    python: list[Literal["3.11", "3.12", "3.13", "3.14"]] = field(default_factory=lambda: ["3.12"])
    """The Pythons to pack wheels for."""
    torch_links: str = "https://download.pytorch.org/whl/cpu/torch/"
    """A page or folder with PyTorch's CPU wheels for Linux. '' takes PyPI's: 3 GB more."""


def data(settings: DataSettings) -> None:
    from spanbert_lite.course.workshop.pack import pack
    from spanbert_lite.course.workshop.stock import chosen, items

    if bool(settings.pack) != bool(settings.platform and settings.python):
        raise InputError("--pack and --platform go together: --pack DIR --platform windows macos")
    failed = []
    for item in chosen(settings.download):
        try:
            if not item.is_here():
                item.download()
        except InputError as error:  # the rest may still come
            say(f"{item.name}: {error}")
            failed.append(item.name)
    if failed:
        retry = "" if is_offline() else " Running this again gets only those."
        raise InputError(f"Could not get {', '.join(failed)}.{retry}")
    if settings.pack:
        folder = settings.pack.expanduser()
        pack(folder, [*settings.platform], [*settings.python], settings.torch_links)
        return
    rows = [("Name", "Here", "MB", "Group", "Licence")]
    for item in items():
        here, group = "yes" if item.is_here() else "no", "laptop" if item.for_laptops else "all"
        rows.append((item.name, here, f"{item.megabytes:.1f}", group, item.licence))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))
    ready = all(item.is_here() for item in chosen(["laptop"]))
    advice = "All for laptop size is here." if ready else "To get some: --download laptop"
    print(f"\nDownloads go to {shown(data_folder())}. {advice}")
