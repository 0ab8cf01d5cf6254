"""One question's answers, however its file writes them, and their places in the context."""

from typing import Any

from spanbert_lite.formats.files import SURROGATE
from spanbert_lite.formats.findings import UnreadableError
from spanbert_lite.formats.offsets import Found, find_answer
from spanbert_lite.formats.tables import parse_cell
from spanbert_lite.metrics.squad import normalise

_TEXT_COLUMNS = ("answers_text", "answer_text", "answer")
_START_COLUMNS = ("answers_answer_start", "answer_start")
Label = tuple[str, int | None]  # an answer's text, and its offset if it has one


def squad_answers(record: dict[str, Any], context: str) -> tuple[Any, list[Found]]:
    """The references and where they are. Writes any repair back into `record`."""
    labels = _labels(record)
    if labels is None:
        return None, []
    places = [find_answer(context, text, start) for text, start in labels]
    # A reference stays as written, so that a repair changes no score; only its offset moves.
    mended = [
        {"text": text, "answer_start": start}
        if not (place and (place.repair or start is None))
        else {
            "text": _same_score(text, context[place.start : place.end]),
            "answer_start": place.start,
        }
        for (text, start), place in zip(labels, places, strict=True)
    ]
    given = record.get("answers")
    if isinstance(given, list) and all(isinstance(answer, dict) for answer in given):
        if len(given) == len(mended):
            for answer, new in zip(given, mended, strict=True):
                answer.update(new)
    else:
        for column in (*_TEXT_COLUMNS, *_START_COLUMNS):
            record.pop(column, None)
        record["answers"] = {
            key: [label[key] for label in mended] for key in ("text", "answer_start")
        }
    return tuple(text for text, _ in labels), [place for place in places if place]


def _same_score(written: str, in_context: str) -> str:
    return in_context if normalise(written) == normalise(in_context) else written


def _labels(record: dict[str, Any]) -> list[Label] | None:
    """From a list of dicts, a dict of lists, or a text column and an offset column."""
    texts = next((record[c] for c in ("answers", *_TEXT_COLUMNS) if c in record), None)
    starts = next((record[c] for c in _START_COLUMNS if c in record), None)
    if texts is None:
        return None
    if isinstance(texts, str):
        parsed = parse_cell(texts)
        # "[1]" may be an answer's own text, so a list counts only if it holds answers.
        if isinstance(parsed, dict) or (
            isinstance(parsed, list) and all(isinstance(item, str | dict) for item in parsed)
        ):
            texts = parsed
        elif texts.lstrip().startswith(("{'", '{"')):
            raise ValueError
    if isinstance(starts, str) and starts.lstrip().startswith("["):
        starts = starts.strip("[] ").replace(",", " ").split()
    if isinstance(texts, dict):
        texts, starts = texts["text"], texts.get("answer_start")
    texts = _listed(texts)
    if texts and isinstance(texts[0], dict):
        texts, starts = [a["text"] for a in texts], [a.get("answer_start") for a in texts]
    starts = _listed(starts) or [None] * len(texts)
    if not any(str(text).strip() for text in texts) and any((_offset(s) or 0) > 0 for s in starts):
        raise UnreadableError("has an answer's offset but not its text")
    if not all(isinstance(text, str | int) for text in texts) or SURROGATE.search(str(texts)):
        raise TypeError
    return [
        (str(text), _offset(start))
        for text, start in zip(texts, starts, strict=bool(texts))
        if str(text).strip()
    ]


def _listed(value: Any) -> list[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value
    return (
        [] if value in (None, "") else list(value) if isinstance(value, list | tuple) else [value]
    )


def _offset(value: Any) -> int | None:
    if value is None or str(value).strip() == "":
        return None
    if float(value) != int(float(value)):
        raise ValueError
    return int(float(value))


def _alike(a: str, b: str) -> bool:
    """MRQA's texts are its tokens joined by spaces: `steam - driven`."""
    return normalise(a) == normalise(b) or "".join(a.lower().split()) == "".join(b.lower().split())


def mrqa_answers(record: dict[str, Any], context: str) -> tuple[Any, list[Found]]:
    """MRQA's spans are inclusive, and need match their text only as far as the scorer cares."""
    found = []
    for detected in record.get("detected_answers", []):
        for span in detected["char_spans"]:
            start, last = map(int, span)
            place: Found | None = Found(start, last + 1, "")
            inside = 0 <= start <= last < len(context)
            if not inside or not _alike(context[start : last + 1], detected["text"]):
                place = find_answer(context, detected["text"], start)
                if place:
                    place = place._replace(repair=place.repair or "its span had the wrong end")
                    span[:] = place.start, place.end - 1
            found += [place] if place else []
    answers = tuple(_listed(record.get("answers")))
    if not all(isinstance(answer, str) for answer in answers):
        raise TypeError
    return answers or None, sorted(found)  # the earliest is the one to train on
