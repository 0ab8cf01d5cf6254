"""The one text-file opener. Compression and encoding are recognised from content.

The one JSON parser for users' files. Whatever is wrong, it raises `BadJsonError`.

Output that may be opened in a spreadsheet, which runs any cell that starts like a formula.
"""

import bz2
import codecs
import csv
import glob
import gzip
import io
import json
import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import psutil

from spanbert_lite.report import InputError

Line = tuple[int, str]  # number from 1, text without its line end

_BYTE_ORDER_MARKS = {  # UTF-32 first: its little-endian mark begins with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NOT_TEXT = {
    b"%PDF-": "a PDF",
    b"PK\x03\x04": "a zip archive or an Office document",
    b"PAR1\x15": "a Parquet file",
    b"\xfd7zXZ": "xz-compressed",
    b"\x28\xb5\x2f\xfd": "zstd-compressed",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"{\\rtf": "an RTF document",
}
# For each GB of memory, the most that may be held at once: a labelled file, or one line of JSONL.
CHARACTERS_PER_GB, LINES_PER_GB = 50_000_000, 300_000
PART = 10**7  # characters. A longer line of prose is read in parts
MOST_EXPANSION = 200  # prose unpacks to 3 to 5 times its size
ALWAYS_UNPACKED = 10**7  # characters
_BZIP2 = re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)")
SURROGATE = re.compile("[\ud800-\udfff]")


class CutShortError(InputError):
    """The file stops in the middle. What came before `line` was read whole."""

    def __init__(self, path: Path, line: int):
        super().__init__("cannot be read to its end; it may be damaged or cut short.", path, line)
        self.line = line


def list_files(paths: Iterable[str | Path]) -> list[Path]:
    """The named files and all files under the named folders, once each, less hidden ones."""
    found: dict[Path, Path] = {}
    for path in (match for name in paths for match in _matches(name)):
        if not (path.is_dir() or path.is_file()):
            raise InputError("is a pipe or a device. Save its text to a file first.", path)
        files = sorted(_walk(path), key=lambda file: file.parts) if path.is_dir() else [path]
        if not files:
            raise InputError("this folder holds no files.", path)
        for file in files:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def _matches(name: str | Path) -> list[Path]:
    path = Path(name).expanduser()
    with suppress(OSError):  # a name too long to be one
        if path.exists():
            return [path]
        if matches := glob.glob(str(path), recursive=True):  # noqa: PTH207 (a Windows shell leaves * to us)
            return sorted(map(Path, matches))
    if len(str(name)) > 200 or str(name).count(" ") > 5:
        raise InputError(
            f"There is no file {str(name)[:60]!r}…. Give the path of a file, not the text itself."
        )
    raise InputError("there is no such file or folder. Check the path.", path)


def _walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"cannot be read ({error.strerror}).", error.filename)

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        for name in names:
            if not name.startswith(".") and name not in ("Thumbs.db", "desktop.ini"):
                yield Path(parent, name)


def memory_gb() -> float:
    """This machine's memory, or the cap that `ulimit -v` has put on this process."""
    memory = psutil.virtual_memory().total
    if sys.platform == "linux" and (cap := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        memory = min(memory, cap)
    return memory / 2**30


def too_large(path: Path, limit: str, line: int | None = None) -> InputError:
    problem = f"has over {limit}, which is the most that {memory_gb():.0f} GB of memory can hold."
    return InputError(f"{problem} Split it, or use a machine with more memory.", path, line)


def read_lines(path: Path, keep_ends: bool = False, in_parts: bool = False) -> Iterator[Line]:
    """Stream a text file: plain, gzip or bzip2; UTF-8, or UTF-16 or -32 with a byte-order mark.

    With `in_parts`, a very long line comes as several that have the same number.
    """
    number = 0
    try:
        with ExitStack() as stack:
            for number, line in _within_limits(path, stack, in_parts):
                if "\0" in line:
                    raise InputError(
                        "holds zero bytes, so it is an archive, a binary file, or UTF-16 with no "
                        "byte-order mark. Unpack it, or save it as UTF-8 text.",
                        path,
                        number,
                    )
                if not line.isascii() and (bad := SURROGATE.search(line)):
                    if re.fullmatch("[\udcc2-\udcf4][\udc80-\udcbf]{0,2}", line[bad.start() :]):
                        raise CutShortError(path, number)  # in the middle of a character
                    raise InputError(
                        f"character {bad.start() + 1} is not valid UTF-8; the file may be in "
                        "Latin-1 or Windows-1252. Save it as UTF-8.",
                        path,
                        number,
                    )
                # Joined files carry a byte-order mark at the start of each part.
                line = line.removeprefix("\ufeff")
                yield number, line if keep_ends else line.rstrip("\r\n")
    except EOFError:
        raise CutShortError(path, number + 1) from None
    except (OSError, zlib.error, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or f"{error}; it may be damaged or cut short"
        raise InputError(f"cannot be read ({reason}).", path, number + 1) from None


def _within_limits(path: Path, stack: ExitStack, in_parts: bool) -> Iterator[Line]:
    """A tiny archive can unpack to more than any memory holds, even in one line."""
    file, left = _open_text(path, stack), sys.maxsize
    if isinstance(file.buffer, gzip.GzipFile | bz2.BZ2File) and path.is_file():
        left = max(ALWAYS_UNPACKED, MOST_EXPANSION * path.stat().st_size)
    longest = PART if in_parts else int(CHARACTERS_PER_GB * memory_gb())
    number, rest = 1, ""
    while (read := file.readline(min(left, longest) + 1)) or rest:
        if (left := left - len(read)) < 0:
            problem = f"unpacks to over {MOST_EXPANSION} times its size, which real text does not."
            raise InputError(f"{problem} If you trust it, unpack it first.", path, number)
        if len(read) > longest and read.endswith("\r"):  # the other half of a Windows line end
            read += file.readline(1)
        line, rest = rest + read, ""
        if len(read) <= longest or read.endswith("\n"):
            yield number, line
            number += 1
        elif in_parts:  # cut after a sentence if there is one, or else after a word
            cut = line.rfind(". ") + 1 or line.rfind(" ") + 1 or len(line)
            line, rest = line[:cut], line[cut:]
            yield number, line
        else:
            raise too_large(path, f"{longest:,} characters", number)


def _open_text(path: Path, stack: ExitStack) -> io.TextIOWrapper:
    raw: Any = stack.enter_context(path.open("rb"))
    head = raw.peek(10)
    if head.startswith(b"\x1f\x8b"):
        raw = stack.enter_context(gzip.GzipFile(fileobj=raw))
    elif _BZIP2.match(head):
        raw = stack.enter_context(bz2.BZ2File(raw))
    head = raw.peek(10)
    for magic, kind in _NOT_TEXT.items():
        if head.startswith(magic):
            raise InputError(
                f"is {kind}, not text. Convert it to UTF-8 text, or leave it out.", path
            )
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return stack.enter_context(io.TextIOWrapper(raw, encoding, newline=""))
    # Bad bytes come through as surrogates, so that the caller can name their line.
    return stack.enter_context(io.TextIOWrapper(raw, "utf-8", errors="surrogateescape", newline=""))


DEEPEST = 100  # SQuAD has 9 levels


class BadJsonError(ValueError):
    def __init__(self, reason: str, line: int | None = None):
        super().__init__(reason)
        self.line = line


def parse_json(text: str, **options: Any) -> Any:
    """A tab or a line end may stand unescaped in a string."""
    too_deep = BadJsonError(f"it is nested more than {DEEPEST} levels deep")
    try:
        value = json.loads(text, strict=False, **options)
    except json.JSONDecodeError as error:
        raise BadJsonError(error.msg, error.lineno) from None
    except ValueError:
        raise BadJsonError("a number has thousands of digits") from None
    except RecursionError:
        raise too_deep from None
    if text.count("[") + text.count("{") <= DEEPEST:
        return value
    level = [[value]]
    for _ in range(DEEPEST + 1):
        inner = (v for item in level for v in (item.values() if type(item) is dict else item))
        if not (level := [item for item in inner if type(item) in (dict, list, tuple)]):
            return value
    raise too_deep


def parse_json_lines(path: Path, lines: Iterable[Line]) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in lines:
        if not line.strip():
            continue
        try:
            record = parse_json(line)
        except BadJsonError as error:
            raise InputError(
                f"is not a whole JSON object ({error}). "
                "JSONL has one object on each line: mend or remove this one.",
                path,
                number,
            ) from None
        if not isinstance(record, dict):
            raise InputError("is not a JSON object. Put one {...} on each line.", path, number)
        yield number, record


_FORMULA = re.compile(r"""['"\s]*[-=+@]""")  # it drops the quotation marks first
_NUMBER = re.compile(r"[-+]?\d*\.?\d+(e[-+]?\d+)?")


def is_spreadsheet(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv")


def guarded(cell: str) -> str:
    """An apostrophe keeps it text."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def unguarded(cell: str) -> str:
    return cell[1:] if guarded(cell[1:]) == cell != cell[1:] else cell


def with_guards(table: str) -> str:
    """For lines of tab-separated cells."""
    return re.sub(r"[^\t\n]+", lambda cell: guarded(cell[0]), table)


def as_csv(table: str) -> str:
    """Every cell is quoted, since some spreadsheets divide cells at a semicolon."""
    text = io.StringIO()
    rows = (line.split("\t") if line else [] for line in table.split("\n")[:-1])
    csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(rows)
    return text.getvalue()
