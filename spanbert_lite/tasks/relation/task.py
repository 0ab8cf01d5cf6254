"""Show the encoder which two entities are meant, with tokens that no text contains.

Relation classification as a task: a marked sentence in, a label out.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import AddedToken

from spanbert_lite.formats.findings import UnreadableError
from spanbert_lite.formats.labels import majority_label, majority_rule
from spanbert_lite.metrics import relations
from spanbert_lite.models.folder import read_manifest
from spanbert_lite.report import InputError, counted, say, warn
from spanbert_lite.tasks.base import Baseline, Feature
from spanbert_lite.tasks.classification import ClsTask, Label
from spanbert_lite.tasks.predict import Predictor, character_span, one_string
from spanbert_lite.tasks.relation.data import (
    RelationExample,
    RelationSettings,
    assign_markers,
    find_negative_label,
    format_predictions,
    require_known_negative,
    score_predictions,
    type_markers,
)
from spanbert_lite.text.tokenizer import TextTokenizer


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
    encoder: TextTokenizer,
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


def _lacks_a_type(example: RelationExample) -> bool:
    return not (example.subject_type and example.object_type)


class RelationTask(ClsTask):
    name = "relation"
    settings: RelationSettings
    target_fields = ("subject_type", "object_type", "label")

    @classmethod
    def input_of(cls, example: RelationExample) -> tuple[Any, ...]:
        """The entities are given by the text before their ends, which other spacing cannot move."""
        return example.text, *(example.text[:k] for k in (*example.subject, *example.object))

    @staticmethod
    def official_metric(train: Sequence[RelationExample], settings: Any) -> str:
        directed = any(relations.undirected(str(e.label)) != e.label for e in train)
        return "macro_f1" if directed else "f1"

    def learn(self, train: Sequence[RelationExample], dev: Sequence[RelationExample]) -> None:
        counts = Counter(str(example.label) for example in train)
        before = self.earlier.get("negative_label")
        named = self.settings.negative_label
        known = self.with_earlier_labels(list(counts))
        if named is None and "negative_label" in self.earlier and before in (None, *known):
            named = before or find_negative_label(counts) or ""
        require_known_negative(counts.elements(), named)
        negative = find_negative_label(counts, named)
        if negative is None:
            say("No label means no relation, so all of them count.")
        elif negative not in known:
            raise InputError(f"No training example has the --negative-label, {negative!r}.")
        self.learn_labels(sorted(counts, key=lambda x: (x != negative, -counts[x], x)), train)

        typed = any(example.subject_type or example.object_type for example in train)
        before = self.earlier.get("feature_mode")
        mode = self.settings.feature_mode or ((before or "ner") if typed else "text")
        if before not in (None, mode):
            warn(f"the model was trained with --feature-mode {before}, and now has {mode}.")
        if mode == "ner" and not typed:
            warn("these entities have no types, so the mode ner shows only where they are.")
        if typed and mode != "text" and (blank := [*filter(_lacks_a_type, (*train, *dev))]):
            number = counted(len(blank), "example")
            warn(f"{blank[0].place} lacks a type ({number} in all). A blank counts as one more.")
        names = {name for example in (*train, *dev) for name in type_markers(example).values()}
        self.learned |= {
            "negative_label": negative,
            "feature_mode": mode,
            "markers": assign_markers(sorted(names) if mode != "text" else [], {}),
        }
        which = f", the negative one being {negative}" if negative else ""
        say(f"Labels: {len(counts):,}{which}. Feature mode: {mode}.")

    def load_model(self, folder: Path) -> None:
        super().load_model(folder)
        if known := read_manifest(folder).get("learned", {}).get("markers"):  # keep their meanings
            self.learned["markers"] = assign_markers(self.learned["markers"], known)
        self.ids = marker_ids(self.learned["markers"], self.hf_tokenizer, self.model.encoder)

    def features(self, example: RelationExample) -> list[Feature]:
        mode = self.learned["feature_mode"]
        for role, name in type_markers(example).items() if mode != "text" else []:
            if name not in self.ids:
                known = [other.partition("=")[2] for other in self.ids if f"{role}=" in other]
                given, entity = name.partition("=")[2], f"{role.lower()}ect"
                problem = (
                    f"does not know the {entity} type {given!r}"
                    if given
                    else f"needs the {entity}'s type, which a file gives as {role.lower()}_type"
                )
                raise InputError(
                    f"{example.place}: the model {problem}. It knows {', '.join(map(repr, known))}."
                )
        room = self.room(1)
        ids, cut = mark(
            example,
            mode,
            self.tokenizer,
            self.ids,
            self.hf_tokenizer.sep_token_id,
            room,
            self.reads_all,
        )
        return [self.labelled(self.frame.single(np.array(ids)), example.label, cut)]

    def official(self, examples: Sequence[RelationExample], predictions: Sequence[Label]) -> str:
        return format_predictions(examples, [prediction.label for prediction in predictions])

    def score(
        self, examples: Sequence[RelationExample], predictions: Sequence[Label]
    ) -> dict[str, float]:
        labels = [prediction.label for prediction in predictions]
        return score_predictions(examples, labels, self.learned["negative_label"])

    def baseline(
        self, train: Sequence[RelationExample], examples: Sequence[RelationExample]
    ) -> Baseline:
        known, negative = train or examples, self.learned["negative_label"]
        label = majority_label([e for e in known if e.label != negative] or known)
        scores = score_predictions(examples, [label] * len(examples), negative)
        return Baseline(majority_rule("relation", train), scores)

    def predictor(self, batch_size: int) -> "RelationClassifier":
        return RelationClassifier(self, batch_size)


class RelationClassifier(Predictor):
    def __call__(
        self,
        text: str,
        subject: tuple[int, int] | str,
        object: tuple[int, int] | str,
        subject_type: str = "",
        object_type: str = "",
    ) -> Label:
        """Each entity is [start, end) in characters, or a string that occurs once in the text."""
        if not isinstance(text, str):
            raise InputError("Give one sentence as a string. For many, use `.many`.")
        return self.many([(text, subject, object, subject_type, object_type)])[0]

    def example(
        self,
        place: str,
        text: str,
        subject: Any,
        object: Any,
        subject_type: str = "",
        object_type: str = "",
    ) -> RelationExample:
        text = one_string("text", text)
        try:
            first, second = (character_span(text, e, "entity", place) for e in (subject, object))
            types = {"subject_type": subject_type, "object_type": object_type}
            return RelationExample(place, text, first, second, **types, place=place)
        except UnreadableError as error:
            raise InputError(f"{place}: {error}.") from None
