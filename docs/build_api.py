"""Print the API reference from the docstrings: `python docs/build_api.py > docs/api.md`."""

import re
import sys
from pathlib import Path

import griffe

MODULES = ["gpcal", "gpcal.metrics", "gpcal.plots", "gpcal.active", "gpcal.gpflow", "classifiers"]
HOOKS = {("Calibrator", key) for key in ("_fit_map", "_apply_map", "_get_state", "_set_state")}
LOADER = griffe.GriffeLoader(search_paths=[Path(__file__).parents[1]], docstring_parser="numpy")


def signature(name, function):
    parts = []
    for parameter in function.parameters if function else ():
        kind, text = parameter.kind.name, parameter.name
        if kind == "keyword_only" and "*" not in parts:
            parts.append("*")
        if kind.startswith("var_"):
            parts.append(("**" if kind == "var_keyword" else "*") + text)
        elif text not in ("self", "cls"):
            parts.append(text if parameter.default is None else f"{text}={parameter.default}")
    return f"`{name}({', '.join(parts)})`"


def describe(item):
    """Its text, and its parameters and attributes as lists. The examples are in the other pages."""
    text = re.split(r"\n\nExamples\n-+\n", item.docstring.value if item.docstring else "")[0]
    prose, *sections = re.split(r"\n\n(\w+)\n-+\n", text)
    yield prose
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        entries = [entry.partition("\n") for entry in re.split(r"\n(?=\S)", body)]
        lines = (f"- `{head}` {' '.join(rest.split())}".rstrip() for head, _, rest in entries)
        yield f"{title}:\n\n" + "\n".join(lines)


def section(name, item):
    yield f"### {name}"
    if item.is_function:
        yield signature(name, item)
    elif "__init__" in item.all_members:
        yield signature(name, item.all_members["__init__"])
    yield from describe(item)
    for key, member in item.members.items() if item.is_class else ():
        if (
            member.is_function
            and member.docstring
            and (not key.startswith("_") or (name, key) in HOOKS)
        ):
            yield f"**{signature(key, member)}**"
            yield from describe(member)


def is_public(item):
    return item.is_alias and item.target_path.startswith(item.parent.path + ".")


def page():
    yield "# API reference"
    yield "`docs/build_api.py` writes this page from the docstrings. No other name is public."
    packages = {name: LOADER.load(name) for name in ("gpcal", "classifiers")}
    for path in MODULES:
        top, _, rest = path.partition(".")
        module = packages[top][rest] if rest else packages[top]
        yield f"## {path}"
        for name in (name for name, item in sorted(module.members.items()) if is_public(item)):
            if module[name].is_class or module[name].is_function:
                yield from section(name, module[name])


if __name__ == "__main__":
    sys.stdout.buffer.write(("\n\n".join(filter(None, page())) + "\n").encode())
