"""The toy task's other half. `ClsTask` brings the model, the decoding and a baseline."""

from collections.abc import Sequence

from spanbert_lite.tasks.base import Feature
from spanbert_lite.tasks.classification import ClsTask, Label
from spanbert_lite.tasks.spec import Scores
from tests.tasks.toy.data import Utterance, score_predictions


class ToyTask(ClsTask):
    name = "toy"

    def features(self, example: Utterance) -> list[Feature]:
        [ids], room = self.tokenizer.ids([example.text]), self.room(segments=1)
        inputs = self.frame.single(ids[:room])  # [CLS] text [SEP]
        return [self.labelled(inputs, example.label, is_cut=len(ids) > room)]

    def score(self, examples: Sequence[Utterance], predictions: Sequence[Label]) -> Scores:
        return score_predictions(examples, self.final_answers(examples, predictions))
