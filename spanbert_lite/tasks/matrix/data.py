"""Declare the task `multi`. It has no reader or scorer, because it uses those of its tasks."""

from spanbert_lite.tasks.matrix.settings import MultiSettings
from spanbert_lite.tasks.spec import TaskSpec

TASK = TaskSpec(
    settings=MultiSettings, heads={"matrix": "spanbert_lite.tasks.matrix.multi:MultiTask"}
)
