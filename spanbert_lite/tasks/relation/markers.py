"""Show the encoder which two entities are meant, with tokens that no text contains."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from tokenizers import AddedToken

from spanbert_lite.tasks.relation.data import RelationExample

if TYPE_CHECKING:  # the command line imports this module before it needs transformers
    from spanbert_lite.text.tokenizer import TextEncoder

BRACKETS = ("SUBJ_START", "SUBJ_END", "OBJ_START", "OBJ_END")


def type_markers(example: RelationExample) -> dict[str, str]:
    return {"SUBJ": f"SUBJ={example.subject_type}", "OBJ": f"OBJ={example.object_type}"}


def assign_markers(names: Iterable[str], known: dict[str, str]) -> dict[str, str]:
    """Give each name that is not yet `known` the next of BERT's spare tokens."""
    markers = dict(known)
    for name in (*BRACKETS, *names):
        markers.setdefault(name, f"[unused{len(markers) + 1}]")
    return markers


def marker_ids(markers: dict[str, str], tokenizer: Any, encoder: Any) -> dict[str, int]:
    """A vocabulary with too few spare tokens, such as RoBERTa's, grows."""
    vocabulary = tokenizer.get_vocab()
    if lacking := [token for token in markers.values() if token not in vocabulary]:
        tokenizer.add_tokens([AddedToken(t, special=True) for t in lacking], special_tokens=True)
    ids = {name: tokenizer.convert_tokens_to_ids(token) for name, token in markers.items()}
    if (size := max(ids.values()) + 1) > encoder.config.vocab_size:
        encoder.resize_token_embeddings(size, mean_resizing=False)
    return ids


def mark(
    example: RelationExample,
    mode: str,
    encoder: "TextEncoder",
    ids: dict[str, int],
    separator: int,
    room: int,
    edges_may_go: bool = False,
) -> tuple[list[int], bool]:
    """The ids between [CLS] and the last [SEP], and whether any had to go to fit in `room`.

    With `edges_may_go`, a window that holds both entities and all between them counts as whole.
    """
    (first, a), (second, b) = sorted(
        [("SUBJ", example.subject), ("OBJ", example.object)], key=lambda role: role[1]
    )
    text = example.text
    # A space goes with the word after it, as byte-level vocabularies expect.
    cuts = [0, *(k - (text[k - 1 : k] == " ") for k in (*a, *b)), len(text)]
    parts = encoder.ids([text[start:end] for start, end in pairwise(cuts)])
    before, one, between, two, after = (part.tolist() for part in parts)
    words, types = {first: one, second: two}, type_markers(example)

    def assemble() -> list[int]:
        def shown(role: str) -> Sequence[int]:
            if mode.startswith("ner"):
                return [ids[types[role]]]
            return [ids[f"{role}_START"], *words[role], ids[f"{role}_END"]]

        sentence = [*before, *shown(first), *between, *shown(second), *after]
        for role in ("SUBJ", "OBJ") if "_" in mode else ():  # then what the sentence does not show
            sentence += [separator, *(words[role] if mode == "ner_text" else [ids[types[role]]])]
        return sentence

    def excess() -> int:
        return max(0, len(assemble()) - room)

    too_long = excess() > 0
    if too_long:  # lose what is furthest from the entities: the end, the start, then the middle
        del after[max(0, len(after) - excess()) :]
        del before[: excess()]
        too_long = excess() > 0 or not edges_may_go
        left = max(0, len(between) - excess())
        del between[left // 2 : len(between) - (left + 1) // 2]
        for _ in range(excess()):
            max(one, two, key=len).pop()
    return assemble(), too_long
