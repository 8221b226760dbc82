"""The documentation's examples. Building the site runs the tutorials and checks its links."""

import ast
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import classifiers
import experiments
import gpcal

import release_interface
from support import ROOT, need_extra

EXAMPLE_EXTRAS = {"gpflow": "gpflow", "import dask": "dask", "import torch": "torch"}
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


@pytest.mark.parametrize("name", ["README.md", "CHANGELOG.md"])
def test_links_from_outside_the_site_lead_somewhere(name):
    text = (ROOT / name).read_text(encoding="utf-8")
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]+)#?([^)]*)\)", text):
        assert (ROOT / target).exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", (ROOT / target).read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", t.lower().replace(" ", "-")) for t in titles]


def test_every_public_name_and_flag_is_on_a_written_page():
    written = [page for page in PAGES[1:] if page.parent.name != "api"]
    text = " ".join(page.read_text(encoding="utf-8") for page in written)
    packages = gpcal, gpcal.metrics, gpcal.plots, gpcal.active, classifiers, experiments
    names = {name for package in packages for name in package.__all__}
    for command, flags in release_interface.commands().items():
        names |= {*command.split(), *(flag for flag in flags if flag.startswith("--"))}
    assert sorted(names - set(re.findall(r"[\w-]+", text))) == []


def warning_messages():
    """The fixed text of each warning in the package, with an ellipsis for each field."""
    for path in Path(gpcal.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "warn":
                parts = getattr(node.args[0], "values", node.args[:1])
                yield "".join(p.value if isinstance(p, ast.Constant) else "…" for p in parts)


def test_the_manual_lists_every_warning_and_no_other():
    page = (ROOT / "docs" / "inputs.md").read_text(encoding="utf-8")
    table = page.split("## Warnings")[1].split("## No warning")[0]
    listed = re.findall(r"^\| (?!warning|---)(.*?) \|", table, re.MULTILINE)
    found = {
        message: [words for words in listed if words in message] for message in warning_messages()
    }
    assert [message for message, rows in found.items() if not rows] == []
    assert set(listed) == set().union(*found.values())
