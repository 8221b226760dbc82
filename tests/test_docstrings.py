"""Every public function and method documents its parameters and its result, as numpydoc does."""

import ast
import re
from importlib.util import find_spec
from pathlib import Path

import pytest

PUBLIC = ["gpcal", "gpcal/metrics", "gpcal/plots", "gpcal/active", "gpcal/gpflow", "classifiers"]
PUBLIC += ["experiments"]
# Private bases, whose methods the public classes inherit.
BASES = [
    ("classifiers._base", "Classifier"),
    ("classifiers._cnn._network", "Network"),
]
HOME = Path(find_spec("gpcal").origin).parents[1]  # The source is read, since extras may be absent.


def exported():
    for package in PUBLIC:
        listing = max((HOME / package).glob("__init__.py*"))  # the stub, if there is one
        for node in ast.parse(listing.read_bytes()).body:
            if isinstance(node, ast.ImportFrom) and node.module and "_utils" not in node.module:
                module = f"{package}.{node.module}" if node.level else node.module
                yield from ((module, alias.name) for alias in node.names)


def callables():
    """Each name with its docstring and its function; for a class, that is the constructor."""
    for module, name in [*exported(), *BASES]:
        tree = ast.parse((HOME / f"{module.replace('.', '/')}.py").read_bytes())
        node = next((node for node in tree.body if getattr(node, "name", "") == name), None)
        if isinstance(node, ast.FunctionDef):
            yield pytest.param(ast.get_docstring(node), node, id=name)
        for member in node.body if isinstance(node, ast.ClassDef) else ():
            if getattr(member, "name", "") == "__init__":
                yield pytest.param(ast.get_docstring(node), member, id=name)
            elif isinstance(member, ast.FunctionDef) and is_public(member):
                yield pytest.param(ast.get_docstring(member), member, id=f"{name}.{member.name}")


def is_public(method):
    """A setter shares the docstring of its property."""
    is_setter = f"{method.name}.setter" in map(ast.unparse, method.decorator_list)
    return not (method.name.startswith("_") or is_setter)


def section(docstring, title):
    found = re.search(rf"^{title}\n-+\n(.*?)(\n\n\w+\n-+\n|\Z)", docstring, re.M | re.S)
    return found[1] if found else ""


@pytest.mark.parametrize(("docstring", "function"), list(callables()))
def test_parameters_and_result_are_documented(docstring, function):
    assert docstring
    arguments = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
    heads = re.findall(r"^\S[^:\n]*", section(docstring, "Parameters"), re.M)
    assert set(re.findall(r"\w+", " ".join(heads))) == arguments - {"self", "cls"}
    is_property = "property" in map(ast.unparse, function.decorator_list)
    if ast.unparse(function.returns) != "None" and not is_property:
        assert section(docstring, "Returns")
