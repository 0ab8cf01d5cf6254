"""Read the lessons as a learner sees them."""

import ast
import re

import nbformat

from tests.helpers import ROOT

PATHS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def read(path):
    return nbformat.read(path, as_version=4)


def tagged(notebook, tag):
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", [])]


def defined(source):
    kinds = ast.FunctionDef | ast.ClassDef
    return [node.name for node in ast.parse(source).body if isinstance(node, kinds)]


def solutions(notebook):
    """The code in each folded solution, by the name that it defines."""
    pattern = r"<summary>Solution</summary>\s*```python\n(.*?)```"
    sources = [re.search(pattern, c.source, re.DOTALL)[1] for c in tagged(notebook, "solution")]
    return {defined(source)[0]: source for source in sources}


def imports(notebook):
    trees = [ast.parse(cell.source) for cell in notebook.cells if cell.cell_type == "code"]
    kinds = ast.Import | ast.ImportFrom
    return [node for tree in trees for node in tree.body if isinstance(node, kinds)]
