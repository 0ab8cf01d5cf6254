"""Make a candidate read well in a pronoun's place, so that grammar does not decide the score."""

import re

_POSSESSIVE = {"his", "hers", "its", "their", "theirs"}
_DETERMINERS = re.compile(
    r"(The|An?|His|Her|Its|Their|My|Our|Your|This|That|These|Those) (?=[a-z])"
)
# After the object "her" comes no noun: "gave her a book", "asked her to go".
_AFTER_AN_OBJECT = re.compile(
    r"\s*($|[^\w\s\"“`']|(a|an|the|this|that|to|of|in|into|on|at|by|for|from|with|as|about|after"
    r"|before|and|or|but|because|when|while|if|so|up|out|off|away|again|not|what|how|why)\b)"
)


def in_place(text: str, span: tuple[int, int], candidate: str) -> tuple[str, str, str]:
    """The text before the pronoun, the candidate as it would be written there, and the rest."""
    before, pronoun, after = text[: span[0]], text[slice(*span)].lower(), text[span[1] :]
    if re.search(r"(^|[.!?])[\s\"”“`']*$", before):
        candidate = candidate[0].upper() + candidate[1:]
    elif _DETERMINERS.match(candidate):
        candidate = candidate[0].lower() + candidate[1:]
    if pronoun in _POSSESSIVE or (pronoun == "her" and not _AFTER_AN_OBJECT.match(after)):
        after = "'s" + after
    kept = before.rstrip()  # a byte-level vocabulary spells the space as part of the next word
    return kept, " " * (kept != before) + candidate, after
