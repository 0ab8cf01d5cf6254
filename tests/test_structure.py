"""The layers of the package, its public surface, and the docs that describe them."""

import ast
import inspect
import re
from dataclasses import fields
from importlib import import_module

import spanbert_lite as sl
from spanbert_lite.cli.apply import PredictSettings
from spanbert_lite.cli.check import CheckSettings
from spanbert_lite.cli.main import all_commands
from spanbert_lite.cli.score import ScoreSettings
from spanbert_lite.pretraining.settings import PretrainSettings
from spanbert_lite.settings import flag
from spanbert_lite.studies.settings import CompareSettings
from spanbert_lite.tasks.registry import TASKS, task_settings
from tests.course.notebooks import PATHS, imports, read
from tests.helpers import ROOT, page
from tests.stored.surface import documented

# A layer may import only from those before it.
LAYERS = [
    *("__init__", "report", "storage", "metrics", "text.segmentation", "text.windows"),
    *("formats", "text", "masking", "heads", "display"),
    *(
        "training",
        "pretraining",
        "studies.baselines",
        "tasks",
        "loading",
        "studies",
        "course",
        "workshop",
        "cli",
        "__main__",
    ),
]


def layer_of(parts):
    module = ".".join(parts[:2])
    return module if module in LAYERS else parts[0]


def test_imports_point_one_way():
    for path in (ROOT / "spanbert_lite").rglob("*.py"):
        layer = layer_of(path.relative_to(ROOT / "spanbert_lite").with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            for module in [node.module] if isinstance(node, ast.ImportFrom) else modules:
                package, *parts = [*module.split("."), "__init__"]
                if package == "spanbert_lite":
                    assert LAYERS.index(layer_of(parts)) <= LAYERS.index(layer), (path, module)
                assert not (
                    layer in ("formats", "metrics") and package in ("torch", "transformers")
                ), path


def arguments(thing):
    """Names and order, with `*` before keyword-only ones and `=` after optional ones."""
    signature = inspect.signature(thing)
    bare = [
        p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else ...)
        for p in signature.parameters.values()
    ]
    return str(inspect.Signature(bare)).replace("=Ellipsis", "=")


def test_the_documented_surface_is_the_real_one():
    listed = {("spanbert_lite.course.mine", "my")}  # an object, so it has no arguments
    for module, name, signature in documented():
        assert arguments(getattr(import_module(module), name)) == signature, name
        listed.add((module, name))
    assert {name for module, name in listed if module == "spanbert_lite"} == set(sl.__all__)
    for node in (node for path in PATHS for node in imports(read(path))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("spanbert_lite"):
            for name in (alias.name for alias in node.names):  # a member, or a listed module
                assert (node.module, name) in listed or f"{node.module}.{name}" in dict(listed)


def test_every_flag_is_documented():
    shared_flags = set(re.findall(r"^\| `(--[\w-]+)", page("pretraining.md"), re.MULTILINE))
    assert shared_flags == {flag(field.name) for field in fields(PretrainSettings)}
    pages = {"qa": "qa.md", "relation": "classifying.md", "classify": "classifying.md"}
    pages |= {"coref": "coreference.md", "pronoun": "pronouns.md", "verify": "claims.md"}
    pages |= {"doc-relation": "doc-relations.md", "ner": "entities.md"}
    pages |= {"choice": "choices.md", "multi": "pmr.md"}
    shared = page("finetuning.md")
    for task in TASKS:
        for name in (flag(field.name) for field in fields(task_settings(task))):
            assert name in shared_flags or f"`{name}" in shared + page(pages[task])
    every = shared + page("formats.md") + "".join(map(page, pages.values()))
    for field in (*fields(PredictSettings), *fields(ScoreSettings), *fields(CheckSettings)):
        is_positional = field.name in ("metric", "gold", "predictions", "file")
        assert is_positional or f"`{flag(field.name)}" in every
    for command in (name for name in all_commands() if name.startswith("run_")):
        for field in fields(all_commands()[command][0]):
            assert f"`--{field.name}`" in page("authors.md")
    for field in fields(CompareSettings):
        assert f"`{flag(field.name)}" in page("comparing.md")
    for command in ("anchors", "few-shot"):
        for field in fields(all_commands()[command][0]):
            assert field.name in ("task", "corpus") or f"`{flag(field.name)}" in page("pmr.md")
