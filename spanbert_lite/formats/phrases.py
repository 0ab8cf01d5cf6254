"""Find a phrase as whole words. In a script that has no spaces, anywhere will do."""

import re

from spanbert_lite.text.segmentation import continues_a_word


def places_of(text: str, phrase: str, any_case: bool = False) -> list[tuple[int, int]]:
    """Each [start, end), from the left, with no overlaps."""
    search = re.compile(re.escape(phrase), re.IGNORECASE if any_case else 0).search
    places, found = [], search(text) if phrase.strip() else None
    while found:
        start, end = found.span()
        is_whole = not (
            continues_a_word(text[start - 1 : start]) or continues_a_word(text[end : end + 1])
        )
        places += [(start, end)] * is_whole
        found = search(text, end if is_whole else start + 1)
    return places
