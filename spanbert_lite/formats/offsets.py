"""Find a labelled answer in its context, when its offset may be wrong."""

import re
import unicodedata
from typing import NamedTuple


class Found(NamedTuple):
    start: int
    end: int  # exclusive
    repair: str  # what was wrong; empty if nothing was


def find_answer(context: str, text: str, offset: int | None) -> Found | None:
    """Where `text` is, without the white space around it. None if it is nowhere."""
    answer = text.strip()
    if not answer:
        return None
    lead = len(text) - len(text.lstrip())
    if offset is not None and offset >= 0:
        for start in (offset + lead, offset):
            if context.startswith(answer, start):
                return Found(start, start + len(answer), "")
        # A browser counts a character outside the basic plane, such as an emoji, as two.
        start = len(
            context.encode("utf-16-le")[: 2 * (offset + lead)].decode("utf-16-le", "ignore")
        )
        if context.startswith(answer, start):
            return Found(start, start + len(answer), f"offset {offset} counts UTF-16 units")

    forms = {unicodedata.normalize(form, answer) for form in ("NFC", "NFD")}
    loose = "|".join(r"\s+".join(map(re.escape, form.split())) for form in sorted(forms))
    for pattern, flags in [(re.escape(answer), 0), (loose, re.IGNORECASE)]:
        spans = [match.span(1) for match in re.finditer(f"(?=({pattern}))", context, flags)]
        if spans:
            start, end = min(spans, key=lambda span: _distance(context, span, offset))
            if offset is None and len(spans) == 1 and not flags:
                return Found(start, end, "")
            fault = "no offset is given" if offset is None else f"it is not at offset {offset}"
            fault += " and it differs in case, spacing or Unicode form" if flags else ""
            return Found(start, end, fault)
    return None


def _distance(context: str, span: tuple[int, int], offset: int | None) -> tuple[bool, int]:
    """Whole words come first ("4" is not the end of "1904"), unless the offset is nearly right."""
    start, end = span
    distance = abs(start - (offset or 0))
    in_a_word = context[max(0, start - 1) : start].isalnum() or context[end : end + 1].isalnum()
    return in_a_word and (offset is None or distance > 2), distance
