"""Which part may import which. Imports inside functions count too."""

import ast
from graphlib import TopologicalSorter
from importlib.util import find_spec
from pathlib import Path

import pytest

# A part imports only from itself and from those before it.
LAYERS = """
    _utils _numerics _data _summaries _batches _shift _fits gpflow gp _registry _storage _export
    metrics plots base baselines _estimators _selection _audit active _decisions _loading _io _cli
    __main__ __init__
""".split()  # noqa: SIM905


def imports(package):
    """Each module of the package with the full name of each thing that it imports."""
    folder = Path(find_spec(package).origin).parent
    for path in folder.rglob("*.py"):
        module = ".".join(path.relative_to(folder.parent).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                yield from ((module, node.module, alias.name) for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from ((module, alias.name, "") for alias in node.names)


def test_imports_run_one_way_and_form_no_cycle():
    needs, modules = {}, {module for module, *_ in imports("gpcal")}
    for module, source, name in imports("gpcal"):
        top, part, *_ = f"{source}.{name}".split(".")
        assert top not in ("classifiers", "experiments"), module
        if top == "gpcal" and part in LAYERS:
            assert LAYERS.index(part) <= LAYERS.index(module.split(".")[1]), (module, source)
            needed = f"{source}.{name}" if f"{source}.{name}" in modules else source
            needs.setdefault(module.removesuffix(".__init__"), set()).add(needed)
    assert "gpcal.gp.gpflow_bridge" in needs["gpcal._estimators.gp"]  # from inside a function
    TopologicalSorter(needs).prepare()  # It raises on a cycle.


@pytest.mark.parametrize("package", ["classifiers", "experiments"])
def test_other_packages_use_only_public_names(package):
    used = {f"{source}.{name}" for _, source, name in imports(package)}
    assert "gpcal.metrics" in used
    assert [name for name in used if name.startswith("gpcal.") and "._" in name] == []


def test_few_private_modules_lie_loose():
    assert len(list(Path(find_spec("gpcal").origin).parent.glob("_[!_]*.py"))) <= 3
