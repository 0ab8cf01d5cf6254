"""`predict` on plain text files: answers to one question, clusters of mentions, or entities."""

import json
from math import log
from pathlib import Path
from typing import Any

from spanbert_lite.formats.files import list_files, read_lines
from spanbert_lite.report import InputError, counted, say, warn
from spanbert_lite.tasks.recognise import task_of


def _is_prose(path: Path) -> bool:
    return not {".txt", ".text", ".md", ".markdown", ".rst"}.isdisjoint(
        map(str.lower, path.suffixes)
    )


def is_plain_text(path: Path, task: str) -> bool:
    if task not in ("qa", "coref", "ner") or not (path.is_dir() or _is_prose(path)):
        return False
    if task == "ner" and path.is_file() and not any(" " in t.strip() for _, t in read_lines(path)):
        return False  # a word on each line
    return task == "qa" or path.is_dir() or task_of(path) != task


def text_files(path: Path) -> list[Path]:
    every = list_files([path])
    files = [f for f in every if not path.is_dir() or _is_prose(f)]
    if not files:
        raise InputError("holds no text files, such as .txt or .md.", path)
    if others := sorted({*every} - {*files}):
        number = counted(len(others), "file")
        warn(
            f"left out {number} not named .txt or .md (the first is {others[0].name}).",
            path,
        )
    return files


def found_in(
    files: list[Path], task: Any, batch_size: int, question: str | None, top_k: int
) -> str:
    """What the task's model finds in the files, as JSON. Only a reader takes a question."""
    texts = ["\n".join(line for _, line in read_lines(file)) for file in files]
    predictor = task.predictor(batch_size)
    if question is not None:
        found = _ask(predictor, files, texts, question, top_k)
    else:
        found = {"coref": _resolve, "ner": _tag}[task.name](predictor, files, texts)
    return json.dumps(found, ensure_ascii=False, indent=1) + "\n"


def _resolve(resolver: Any, files: list[Path], texts: list[str]) -> list[dict[str, Any]]:
    return [
        {
            "file": str(file),
            "clusters": [
                [{"text": text[start:end], "start": start, "end": end} for start, end in cluster]
                for cluster in resolver(text)
            ],
        }
        for file, text in zip(files, texts, strict=True)
    ]


def _tag(tagger: Any, files: list[Path], texts: list[str]) -> list[dict[str, Any]]:
    pairs = zip(files, tagger(texts), strict=True)
    return [{"file": str(file), "entities": list(map(vars, found))} for file, found in pairs]


def _ask(
    reader: Any, files: list[Path], texts: list[str], question: str, top_k: int
) -> list[dict[str, Any]]:
    """The best answers over all files. `score` is a share within one file, so it cannot rank
    files against each other; the margin over giving no answer can."""
    found = []
    for file, answers in zip(files, reader(question, texts, top_k), strict=True):
        for answer in answers:
            if not answer:  # what follows is less likely than no answer
                break
            margin = log(answer.score / answers[0].score or 1e-300) - answer.null_margin
            place: dict[str, Any] = {"line": answer.context.count("\n", 0, answer.start) + 1}
            place |= {"start": answer.start, "end": answer.end}
            place |= {"texts": answer.texts} if len(answer.spans) > 1 else {}
            found.append({"text": answer.text, "file": str(file), **place, "margin": margin})
    if not found:
        say("The reader found no answer. To see its best guesses anyway, add --threshold inf.")
    return sorted(found, key=lambda answer: -answer["margin"])[:top_k]
