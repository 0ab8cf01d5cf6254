"""Links for articles that have lost theirs: wherever one names another's title."""

import html
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

import regex

from spanbert_lite.formats.wiki import read_pages
from spanbert_lite.text.segmentation import LETTER

LINKS_PER_TITLE = 6
_WORD = regex.compile(f"{LETTER}+")


def linked_by_title(files: Sequence[Path]) -> Iterator[str]:
    """JSONL of each article's opening paragraph, and of those that got a link."""
    pages = [page for file in files for page in read_pages(file) if page.paragraphs]
    by_first_word: dict[str, list[str]] = {}
    for title in sorted((page.title for page in pages), key=len, reverse=True):
        if len(title) > 3 and (first := _WORD.match(title)):
            by_first_word.setdefault(first[0].lower(), []).append(title)
    made: Counter[str] = Counter()

    def linked(text: str, used: set[str]) -> str:
        """At most one link, in the first place where it fits."""
        for word in _WORD.finditer(text):
            for title in by_first_word.get(word[0].lower(), ()):
                start, end = word.start(), word.start() + len(title)
                is_there = text[start:end].lower() == title.lower() and not _WORD.match(text, end)
                if is_there and title not in used and made[title] < LINKS_PER_TITLE:
                    used.add(title)
                    made[title] += 1
                    before, anchor, after = map(
                        html.escape, (text[:start], text[start:end], text[end:])
                    )
                    return f'{before}<a href="{quote(title)}">{anchor}</a>{after}'
        return html.escape(text)

    for page in pages:
        used = {page.title}
        opening, *rest = (linked(paragraph.text, used) for paragraph in page.paragraphs)
        text = "\n".join([opening, *(paragraph for paragraph in rest if "<a href" in paragraph)])
        yield json.dumps({"title": page.title, "text": text}) + "\n"
