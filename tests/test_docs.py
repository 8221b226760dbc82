"""The documentation's examples. Building the site runs the tutorials and checks its links."""

import ast
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import gpcal

from support import ROOT, need_extra

EXAMPLE_EXTRAS = {"published(": "gpflow", "import torch": "torch", "mapie": "mapie"}
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
GUIDES = [page for page in PAGES if page.parent.name != "tutorials"]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), flags=re.DOTALL)


@pytest.mark.parametrize("page", list(filter(examples, GUIDES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for example in examples(page):
        need_extra(*(extra for word, extra in EXAMPLE_EXTRAS.items() if word in example))
        exec(compile(example, page.name, "exec"), namespace)
    plt.close("all")


def test_the_readmes_links_lead_somewhere():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", readme)
    assert [target for target in targets if not (ROOT / target).exists()] == []


def warning_messages():
    """The fixed text of each warning in the package, with an ellipsis for each field."""
    for path in Path(gpcal.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "warn":
                parts = getattr(node.args[0], "values", node.args[:1])
                yield "".join(p.value if isinstance(p, ast.Constant) else "…" for p in parts)


def test_troubleshooting_lists_every_warning_and_no_other():
    page = (ROOT / "docs" / "troubleshooting.md").read_text(encoding="utf-8")
    listed = re.findall(
        r"^\| (?!warning|---)(.*?) \|", page.split("## No warning")[0], re.MULTILINE
    )
    found = {
        message: [words for words in listed if words in message] for message in warning_messages()
    }
    assert [message for message, rows in found.items() if not rows] == []
    assert set(listed) == set().union(*found.values())
