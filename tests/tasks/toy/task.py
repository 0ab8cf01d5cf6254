"""The toy task's other half. `ClsTask` brings the model, the decoding and a baseline."""

from spanbert_lite.tasks.base import Feature
from spanbert_lite.tasks.classification import ClsTask
from tests.tasks.toy.data import Utterance


class ToyTask(ClsTask):
    name = "toy"

    def features(self, example: Utterance) -> list[Feature]:
        [ids] = self.tokenizer.ids([example.text])
        return self.text_features(ids, None, example.label)  # [CLS] text [SEP], with no second text
