"""Outputs of real classifiers that their makers published, each in a layout of its own."""

from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from experiments._datasets import Part, join
from experiments._datasets._download import fetched
from experiments._datasets._thesis_logits import LAST_COMMIT, LOGITS, load_logits
from experiments._tables import read_published

ADULT_MODELS = ("DecisionTree", "GaussianNB", "LR", "MultiLayerPerceptron", "RandomForest")
# The tables of Ji, Smyth and Steyvers: the column of the label, and the models that have scores.
TABLES = {
    "ji_adult": ("income-per-year", ADULT_MODELS),
    "ji_bank": ("y", ("GaussianNB", "RandomForest")),
    "ji_compas": ("two_year_recid", ("RandomForest",)),
}
# It takes the data folder, and returns the rows with their kind: logits or probabilities.
Loader = Callable[[Path], tuple[Part, str]]


def sources() -> pd.DataFrame:
    """The `url` and `sha256` of each file, by its `name` and what it `holds`."""
    return read_published("score_files")


def withheld() -> pd.DataFrame:
    """Its index names the classifiers that had no part in gpcal's design."""
    return read_published("withheld", "withheld")


def loaders() -> dict[str, Loader]:
    """A loader for each classifier, in the order of their names."""
    found: dict[str, Loader] = {
        f"kangsepp_{row}": partial(_thesis, row)
        for row in LOGITS
        if LOGITS[row].commit == LAST_COMMIT
    }
    for name, holds in sources().index:
        if name in TABLES:
            found |= {f"{name}_{m.lower()}": partial(_table, name, m) for m in TABLES[name][1]}
        elif name.startswith("kerrigan"):
            found[name] = partial(_label_first, name)
        elif holds == "both":
            found[name] = partial(_archive, name)
        elif holds != "labels":
            found[name] = partial(_two_arrays, name, holds)
    return dict(sorted(found.items()))


def download_scores(name: str, load: Loader, folder: Path) -> Path:
    """Get one classifier's outputs, and save them in the layout that the experiments read."""
    rows, kind = load(folder)
    labels = rows.y.argmax(axis=1) if rows.y.shape == rows.X.shape else rows.y.ravel().astype(int)
    path = folder / "downloads" / "scores" / f"{name}.npz"
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, scores=rows.X.astype(np.float32), labels=labels, kind=kind)
    return path


def _checked_copy(name: str, holds: str, folder: Path) -> Path:
    url, checksum = sources().loc[(name, holds), ["url", "sha256"]]
    path = folder / "downloads" / f"{name}-{holds}{PurePosixPath(str(url)).suffix}"
    with fetched(path, str(url), sha256=str(checksum)):
        return path


def _two_arrays(name: str, kind: str, folder: Path) -> tuple[Part, str]:
    paths = (_checked_copy(name, holds, folder) for holds in (kind, "labels"))
    scores, labels = (
        np.load(path) if path.suffix == ".npy" else np.loadtxt(path) for path in paths
    )
    return Part(scores, labels), kind


def _archive(name: str, folder: Path) -> tuple[Part, str]:
    with np.load(_checked_copy(name, "both", folder)) as data:
        return Part(data["predictions"], data["ground_truth"]), "probabilities"


def _label_first(name: str, folder: Path) -> tuple[Part, str]:
    """The label is in the first column, and ten probabilities are in the last ones."""
    table = np.loadtxt(_checked_copy(name, "both", folder), delimiter=",")
    return Part(table[:, -10:], table[:, 0]), "probabilities"


def _table(name: str, model: str, folder: Path) -> tuple[Part, str]:
    table = pd.read_csv(_checked_copy(name, "both", folder))
    positive = table[f"score_{model}"].to_numpy()
    labels = np.unique(table[TABLES[name][0]], return_inverse=True)[1]
    return Part(np.column_stack([1 - positive, positive]), labels), "probabilities"


def _thesis(row: str, folder: Path) -> tuple[Part, str]:
    return join(*load_logits(row, folder)), "logits"
