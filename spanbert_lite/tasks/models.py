"""The base of the task models whose head is the one that transformers has for their task."""

from pathlib import Path
from typing import Any

from torch import nn

from spanbert_lite.models.encoders import load_hf_model, read_config
from spanbert_lite.models.families import stored_weights
from spanbert_lite.models.folder import TaskModel, load_first_labels
from spanbert_lite.storage import read_json


class HfTaskModel(TaskModel):
    """A task model around a whole transformers model, so that transformers can load its run too."""

    hf_model: Any

    @property
    def encoder(self) -> Any:  # type: ignore[override]
        return self.hf_model.base_model

    def transformers_part(self) -> Any:
        return self.hf_model

    @property
    def last_layer(self) -> nn.Linear:
        return [module for module in self.hf_model.modules() if isinstance(module, nn.Linear)][-1]

    def load_classifier(
        self, auto_class: Any, folder: Path, labels: list[str], keep_head: bool, **options: Any
    ) -> None:
        """Load `hf_model` with one output for each label. `options` go into its configuration.

        With `keep_head`, a stored classifier is kept, and it gets new rows for any new labels.
        """
        config = read_config(folder)
        has_new_labels = keep_head and len(labels) > config.num_labels and names_its_labels(folder)
        config.id2label = dict(enumerate(labels))
        config.label2id = {label: index for index, label in enumerate(labels)}
        config.update(options)
        self.hf_model, missing = load_hf_model(auto_class, folder, config)
        self.had_head = keep_head and not any("classifier" in key for key in missing)
        if has_new_labels and (stored := stored_weights(folder, "classifier.")):
            load_first_labels(self.hf_model.classifier, stored)
            self.had_head = True
        elif not self.had_head:  # it may have been trained for the same number of other labels
            nn.init.normal_(self.last_layer.weight, std=0.02)
            nn.init.zeros_(self.last_layer.bias)


def names_its_labels(folder: Path) -> bool:
    """The SpanBERT authors' folders do not."""
    return "id2label" in read_json(folder / "config.json")
