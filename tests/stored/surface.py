"""Write down what a program may rely on: python -m tests.stored.surface tests/stored/NAME.json

Add a file at each release that adds to the surface. Never make a released one again.
"""

import inspect
import json
import re
import sys
from importlib import import_module
from pathlib import Path
from typing import Literal, get_args, get_origin

from spanbert_lite.cli.main import all_commands
from spanbert_lite.course.lesson import Lesson
from tests.helpers import page


def documented():
    """The module, name and arguments of each entry in the manual's table."""
    for module, cell in re.findall(r"^\| `(sl[\w.]*)` \| (.*) \|$", page("api.md"), re.MULTILINE):
        for name, arguments in re.findall(r"`(\w+)(\(.*?\))`", cell):
            yield module.replace("sl", "spanbert_lite", 1), name, arguments


def choices(kind):
    if get_origin(kind) is Literal:
        return list(get_args(kind))
    return [choice for part in get_args(kind) for choice in choices(part)]


def terms(thing, is_command=False):
    """What a call may give by position, must give, and may give by name or as a choice."""
    parameters = inspect.signature(thing, eval_str=is_command).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    if is_command:
        in_order = [p for p in named if "Positional" in repr(p.annotation)]
    else:
        in_order = [p for p in named if p.kind != p.KEYWORD_ONLY]
    accepted = [p.name for p in parameters]
    accepted += [f"{p.name}={choice}" for p in named for choice in choices(p.annotation)]
    return {
        "positional": [p.name for p in in_order],
        "required": [p.name for p in named if p.default is p.empty],
        "accepted": accepted,
    }


def surface():
    found = {
        f"spanbert-lite {name}": terms(flags, True) for name, (flags, _) in all_commands().items()
    }
    for module, name, _ in documented():
        found[f"{module}.{name}"] = terms(getattr(import_module(module), name))
    methods = inspect.getmembers(Lesson, inspect.isfunction)  # learners keep copies of the lessons
    return found | {f"Lesson.{name}": terms(method) for name, method in methods if name[0] != "_"}


def breaks(old, new):
    """Why a call that met the `old` terms might fail under the `new`."""
    if new is None:
        return ["it is gone"]
    found = [f"{name} is gone" for name in old["accepted"] if name not in new["accepted"]]
    found += [f"{name} is now required" for name in new["required"] if name not in old["required"]]
    is_in_order = new["positional"][: len(old["positional"])] == old["positional"]
    return found + ["its arguments have moved"] * (not is_in_order)


def unannounced(promised, now, changelog):
    """The breaks for which no entry under "### Removed" names both the call and what it lost."""
    sections = re.findall(r"^### Removed\n(.*?)(?=^#|\Z)", changelog, re.MULTILINE | re.DOTALL)
    entries = [
        {name.removeprefix("--").replace("-", "_") for name in re.findall("`(.*?)`", entry)}
        for section in sections
        for entry in re.split(r"(?m)^- ", section)
    ]
    found = []
    for name, old in promised.items():
        for why in breaks(old, now.get(name)):
            wanted = {name.replace("-", "_"), why.split()[0].replace("-", "_")} - {"it", "its"}
            if not any(wanted <= entry for entry in entries):
                found.append(f"{name}: {why}")
    return found


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in surface().items()]
    with Path(sys.argv[1]).open("x", encoding="utf-8", newline="\n") as file:
        file.write("{\n" + ",\n".join(lines) + "\n}\n")
