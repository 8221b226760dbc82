"""Describe what programs can rely on: public names, commands and JSON keys."""

import argparse
import contextlib
import inspect
import io
import json
from importlib import import_module

import numpy as np

from experiments.__main__ import _parser as experiments_parser
from gpcal._cli import main
from gpcal._cli._parser import build_parser

from support import simulate

PACKAGES = ("gpcal", "classifiers", "experiments")
MODULES = [*PACKAGES, "gpcal.metrics", "gpcal.plots", "gpcal.active", "gpcal.gpflow"]


def is_ours(item):
    return getattr(item, "__module__", "").partition(".")[0] in PACKAGES


def members(kind):
    """The public methods and properties that our own classes give `kind`."""
    names = {name for base in filter(is_ours, kind.__mro__) for name in vars(base)}
    found = {name: getattr(kind, name) for name in sorted(names) if not name.startswith("_")}
    return {
        name: member
        for name, member in found.items()
        if isinstance(member, property) or (inspect.isroutine(member) and is_ours(member))
    }


def names():
    """Each public name, with the module and the name by which a pickle refers to it."""
    found = {}
    for module in map(import_module, MODULES):
        for name in module.__all__:
            item = getattr(module, name)
            pickled_as = [item.__module__, item.__qualname__] if callable(item) else None
            found[f"{module.__name__}:{name}"] = pickled_as
    return found


def commands():
    """Each command's flags, and its positional arguments by their number."""
    found = {}
    for program, parser in {"gpcal": build_parser(), "experiments": experiments_parser()}.items():
        (choice,) = (a for a in parser._actions if isinstance(a, argparse._SubParsersAction))
        found[program] = _options(a for a in parser._actions if a is not choice)
        for name, command in choice.choices.items():
            found[f"{program} {name}"] = _options(command._actions)
    return found


def _options(actions):
    options, n_positional = {}, 0
    for action in actions:
        n_positional += not action.option_strings
        for flag in action.option_strings or [f"argument {n_positional}"]:
            options[flag] = {
                "nargs": action.nargs,
                "required": action.required,
                # The default data folder comes from the environment.
                "default": None if flag == "--data-dir" else str(action.default),
                "choices": list(action.choices or ()),
            }
    return options


def json_keys(command, folder):
    """The paths to all values that the command prints with --json."""
    logits, labels = simulate(200, 3)
    np.savez(folder / "scores.npz", scores=3 * logits, labels=labels, kind="logits")
    arguments = {
        "evaluate": [folder / "scores.npz"],
        "compare": [folder / "scores.npz", "--methods", "temperature", "--n-splits", "2"],
        "fit": [folder / "scores.npz", "-o", folder / "model.json"],
        "demo": ["-o", folder],
    }
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main([command, *map(str, arguments[command]), "--json"]) == 0
    return sorted(set(_paths(json.loads(printed.getvalue()), "")))


def _paths(value, path):
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _paths(item, f"{path}/{key}")
    elif isinstance(value, list):
        for item in value:
            yield from _paths(item, f"{path}[]")
    else:
        yield path
