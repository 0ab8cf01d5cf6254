"""Cut a line into sentences. A wrong cut only moves the edge of a block; no text is lost."""

import re
from collections.abc import Iterator

_END = re.compile(r"""[.!?]["'”’)\]]* (?=["'“‘(\[]*(\w))|[。！？][」』”）]* ?""")
_ABBREVIATION = re.compile(
    r"(?<![\w'’])([^\W\d]|Mr|Mrs|Ms|Dr|Prof|St|Mt|Gen|Jr|Sr|No|Fig|Vol|vs|cf|ca|al)\.$"
)
_PART = re.compile(r"\S.{0,100000}\S*", re.DOTALL)
_LONGEST = 20_000  # characters; the tokenizer's memory grows with the text that it is handed


def split_sentences(line: str) -> Iterator[str]:
    """Sentences, with each run of white space made one space."""
    # In parts, as a list of all the words of a huge line would take ten times its memory.
    line = " ".join(" ".join(part[0].split()) for part in _PART.finditer(line))
    start = 0
    for end in _END.finditer(line):
        if next_letter := end[1]:
            last_word = line[max(0, end.start() - 6) : end.start() + 1]
            if next_letter.islower() or _ABBREVIATION.search(last_word):
                continue
        yield from _bounded(line, start, end.end())
        start = end.end()
    yield from _bounded(line, start, len(line))


def _bounded(line: str, start: int, end: int) -> Iterator[str]:
    while start < end:
        stop = min(end, start + _LONGEST)
        if stop < end and (space := line.rfind(" ", start + 1, stop)) > 0:
            stop = space
        if sentence := line[start:stop].strip():
            yield sentence
        start = stop
