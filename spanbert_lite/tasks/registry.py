"""The fine-tuning tasks by name. A new task is one entry here."""

from importlib import import_module
from typing import Any

from spanbert_lite.report import InputError
from spanbert_lite.tasks.classify.settings import ClassifySettings
from spanbert_lite.tasks.coref.settings import CorefSettings
from spanbert_lite.tasks.doc_relation.settings import DocRelationSettings
from spanbert_lite.tasks.pronoun.settings import PronounSettings
from spanbert_lite.tasks.qa.settings import QaSettings
from spanbert_lite.tasks.relation.settings import RelationSettings
from spanbert_lite.tasks.verify.settings import VerifySettings

# Each task's settings, and its Task class. That is named, not imported, because it needs torch.
TASKS = {
    "qa": (QaSettings, "spanbert_lite.tasks.qa.task:QaTask"),
    "relation": (RelationSettings, "spanbert_lite.tasks.relation.task:RelationTask"),
    "classify": (ClassifySettings, "spanbert_lite.tasks.classify.task:ClassifyTask"),
    "coref": (CorefSettings, "spanbert_lite.tasks.coref.task:CorefTask"),
    "pronoun": (PronounSettings, "spanbert_lite.tasks.pronoun.task:PronounTask"),
    "doc-relation": (DocRelationSettings, "spanbert_lite.tasks.doc_relation.task:DocRelationTask"),
    "verify": (VerifySettings, "spanbert_lite.tasks.verify.task:VerifyTask"),
}


def task_settings(name: str) -> Any:
    if name not in TASKS:
        raise InputError(f"There is no task {name!r}. The tasks are: {', '.join(TASKS)}.")
    return TASKS[name][0]


def task_class(name: str) -> Any:
    task_settings(name)
    module, attribute = TASKS[name][1].split(":")
    return getattr(import_module(module), attribute)
