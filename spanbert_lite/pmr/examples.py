"""Tokenise PMR's examples once, into flat files in the cache that are read by a memory map."""

from array import array
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from spanbert_lite.pmr.anchors import Anchors, Example, report
from spanbert_lite.pmr.model import reading
from spanbert_lite.storage import cached, digest, read_json, write_json
from spanbert_lite.text.spans import covering_tokens
from spanbert_lite.text.tokenizer import Frame, TextTokenizer, warn_of_unknown

VERSION = 4  # raise it whenever the same examples would give other files


class Readings:
    """The tokenised examples.

    pieces.bin holds three parts for each: the query's tokens, the context's tokens, and the
    answers' first and last positions. sizes.bin holds the parts' lengths, and 1 for validation.
    """

    def __init__(self, folder: Path, frame: Frame):
        self.frame, self.summary = frame, read_json(folder / "summary.json")
        self.key = self.summary.pop("key")  # a digest of the examples, which a resumed run checks
        table = np.fromfile(folder / "sizes.bin", np.int32).reshape(-1, 4)
        self.sizes, self.is_dev = table[:, :3], table[:, 3] == 1
        self.ends = np.cumsum(self.sizes.sum(1), dtype=np.int64)
        self.flat = np.memmap(folder / "pieces.bin", np.int32, "r")
        if self.ends[-1:].tolist() != [len(self.flat)]:
            raise ValueError("the cached files do not fit together")
        self.lengths = self.sizes[:, :2].sum(1) + frame.size(2)

    def __getitem__(self, index: int) -> dict[str, np.ndarray]:
        own = self.flat[self.ends[index] - self.sizes[index].sum() : self.ends[index]]
        query, context, ends = np.split(np.array(own), np.cumsum(self.sizes[index, :2]))
        answers = zip(ends[::2], ends[1::2], strict=True)
        return reading(self.frame, query, context, answers, relevant=len(ends) > 0)


def load_readings(anchors: Anchors, tokenizer: Any, length: int, longest_query: int) -> Readings:
    encoder, frame = TextTokenizer(tokenizer), Frame(tokenizer)
    room, rng = length - frame.size(2), np.random.default_rng(0)
    query_of = lru_cache(1)(lambda text: encoder.ids([text])[0][: min(longest_query, room // 2)])

    def parts(example: Example) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        query = query_of(example.query)
        ids, offsets = encoder.context_tokens(example.context)
        s, e = covering_tokens(offsets, *example.centre) or (0, 0)
        size = room - len(query)
        # Choose a random window that holds the link. If it were centred on the link, the model
        # would learn that the answer is in the middle.
        latest = max(0, min(s, len(ids) - size))
        earliest = min(max(0, e + 1 - size), latest)
        first = int(rng.integers(earliest, latest + 1))
        spans = filter(None, (covering_tokens(offsets, *answer) for answer in example.answers))
        inside = [(s, e) for s, e in spans if first <= s and e < first + size]
        return query, ids[first : first + size], np.array(inside).ravel() - first

    def build(folder: Path) -> None:
        sizes, lost, unknown = array("i"), 0, np.zeros(2, int)
        with (folder / "pieces.bin").open("wb") as file:
            for example in anchors:
                query, context, ends = parts(example)
                if not len(context) or (example.answers and not len(ends)):
                    lost += 1
                    continue
                file.write(np.concatenate([query, context, ends]).astype(np.int32).tobytes())
                sizes.extend([len(query), len(context), len(ends), example.is_dev])
                unknown += [np.sum(context == tokenizer.unk_token_id), len(context)]
        summary = anchors.summary
        if lost:
            summary["dropped"]["example whose anchor does not fit in the input"] = lost
        if len(set(sizes[3::4])) < 2:  # the training or validation set is empty, so this raises
            report(summary | {"entities": min(summary["entities"], 1)})
        (folder / "sizes.bin").write_bytes(sizes.tobytes())
        key = digest("", [folder / "sizes.bin", folder / "pieces.bin"])
        write_json(folder / "summary.json", summary | {"unknown": unknown.tolist(), "key": key})

    recipe = VERSION, *anchors.recipe(), length, longest_query
    key = digest(f"{recipe} {encoder.backend.to_str()}", [])
    readings = cached("readings", key, build, lambda folder: Readings(folder, frame))
    report(readings.summary)
    warn_of_unknown(*readings.summary["unknown"])
    return readings
