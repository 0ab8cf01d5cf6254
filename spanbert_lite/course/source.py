"""Turn an answer in a notebook into the text of a Python file that runs on its own."""

import ast
import linecache
import re
import symtable
from collections.abc import Collection, Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any

from spanbert_lite.course.exercises import Mistake, expect, functions_of

IMPORT_MY = "from spanbert_lite.course.mine import my"
_FINISHED_PACKAGES = ("spanbert_lite", "transformers")
_FINISHED_PARTS = {"MultiheadAttention", "scaled_dot_product_attention", "TransformerEncoder"}
_FINISHED_PARTS |= {"TransformerEncoderLayer", "multi_head_attention_forward"}
_WRITE_IT = "which does the work for you. Write this part yourself."


def standalone_source(answer: Any, earlier: Collection[str], later: Collection[str]) -> str:
    """The answer, after the imports, constants and helper functions that it uses.

    It may use the `earlier` exercises, with or without `my.` in front, but not the `later` ones.
    """
    header: set[str] = set()
    definitions: dict[str, str] = {}

    def add(thing: Any) -> None:
        source, variables = _definition(thing)
        _refuse_finished_code(source, later)
        definitions[thing.__name__] = ""  # so that a function which calls itself is added once
        for name in sorted(_global_names(symtable.symtable(source, "answer", "exec"))):
            value: Any = variables.get(name)
            if name == "my" or name in earlier:
                header.add(IMPORT_MY)
                if name != "my":
                    source = re.sub(rf"(?<![\w.]){name}\b", f"my.{name}", source)
            elif name in definitions or name not in variables:
                continue  # a built-in, or a mistake that the check will report
            elif getattr(value, "__module__", None) == answer.__module__ and functions_of(value):
                expect(value.__name__ == name, f"Define its helper `{name}` with `def`.")
                add(value)
            else:
                header.add(_import_or_constant(name, value))
        del definitions[thing.__name__]  # helpers come before what uses them
        definitions[thing.__name__] = source

    add(answer)
    opening = "\n".join(sorted(header, key=lambda line: ("=" in line, line[0] == "f", line)))
    return "\n\n\n".join(filter(None, [opening, *definitions.values()])) + "\n"


def _definition(thing: Any) -> tuple[str, dict[str, Any]]:
    """The source of a function or a class, and the notebook's variables."""
    for function in functions_of(thing):
        package = function.__module__.partition(".")[0]
        expect(package not in _FINISHED_PACKAGES, f"This is from {package}, {_WRITE_IT}")
        lines = linecache.getlines(function.__code__.co_filename)
        for node in ast.parse("".join(lines)).body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == thing.__name__:
                first = min(part.lineno for part in [node, *node.decorator_list])
                if first <= function.__code__.co_firstlineno <= (node.end_lineno or 0):
                    text = "".join(lines[first - 1 : node.end_lineno])
                    return text.rstrip(), function.__globals__
    raise Mistake("Write it out in a cell, as its stub does, so that it can be saved.")


def _global_names(table: symtable.SymbolTable) -> Iterator[str]:
    for symbol in table.get_symbols():
        if symbol.is_global() and symbol.is_referenced():
            yield symbol.get_name()
    for child in table.get_children():
        yield from _global_names(child)


def _refuse_finished_code(source: str, later: Collection[str]) -> None:
    is_the_loss = source.startswith("def mlm_loss(") and "cross_entropy(" in source
    expect(not is_the_loss, f"It uses cross_entropy, {_WRITE_IT}")
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for word in re.findall(r"\w+", ast.unparse(node)):
                is_finished = word in _FINISHED_PACKAGES or word in _FINISHED_PARTS
                expect(not is_finished, f"It imports {word}, {_WRITE_IT}")
        elif isinstance(node, ast.Attribute):
            expect(node.attr not in _FINISHED_PARTS, f"It uses {node.attr}, {_WRITE_IT}")
            if ast.unparse(node.value) == "my":
                problem = f"It uses my.{node.attr}. An answer may use only earlier exercises."
                expect(node.attr not in later, problem)


def _import_or_constant(name: str, value: Any) -> str:
    is_module = isinstance(value, ModuleType)
    module = value.__name__ if is_module else getattr(value, "__module__", None) or "builtins"
    own_name = getattr(value, "__name__", None)
    is_finished = module.partition(".")[0] in _FINISHED_PACKAGES or own_name in _FINISHED_PARTS
    if own_name and is_finished:
        raise Mistake(f"It uses `{name}`, {_WRITE_IT}")
    if is_module:
        return f"import {module}" if module == name else f"import {module} as {name}"
    if callable(value) and own_name and module != "builtins":
        return f"from {module} import {own_name}" + (f" as {name}" if own_name != name else "")
    if type(value) is float:
        return f"{name} = float({str(value)!r})"  # this form also serves for infinity
    if type(value) in (int, str, bool, tuple, list, set, dict) and len(repr(value)) < 200:
        with suppress(ValueError, SyntaxError):
            ast.literal_eval(repr(value))
            return f"{name} = {value!r}"
    raise Mistake(
        f"It uses this notebook's variable `{name}`, which later lessons will not have. "
        "Use an argument instead, or compute the value inside your answer."
    )
