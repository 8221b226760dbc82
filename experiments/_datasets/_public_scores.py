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
# It takes the data folder, and returns the rows with their kind: logits or probabilities.
Loader = Callable[[Path], tuple[Part, str]]


def sources() -> pd.DataFrame:
    """The `url` and `sha256` of each file, by its `name` and what it `holds`."""
    return read_published("score_files")


def loaders() -> dict[str, Loader]:
    """A loader for each classifier, in the order of their names."""
    found: dict[str, Loader] = {
        f"kangsepp_{row}": partial(_thesis, row)
        for row in LOGITS
        if LOGITS[row].commit == LAST_COMMIT
    }
    for name, holds in sources().index:
        if name == "ji_adult":
            found |= {f"{name}_{model.lower()}": partial(_adult, model) for model in ADULT_MODELS}
        elif holds == "both":
            found[name] = partial(_archive, name)
        elif holds != "labels":
            found[name] = partial(_two_arrays, name, holds)
    return dict(sorted(found.items()))


def download_scores(name: str, load: Loader, folder: Path) -> Path:
    """Get one classifier's outputs, and save them in the layout that the experiments read."""
    rows, kind = load(folder)
    path = folder / "downloads" / "scores" / f"{name}.npz"
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, scores=rows.X.astype(np.float32), labels=rows.y.ravel().astype(int), kind=kind)
    return path


def _checked_copy(name: str, holds: str, folder: Path) -> Path:
    url, checksum = sources().loc[(name, holds), ["url", "sha256"]]
    path = folder / "downloads" / f"{name}-{holds}{PurePosixPath(url).suffix}"
    with fetched(path, url, checksum):
        return path


def _two_arrays(name: str, kind: str, folder: Path) -> tuple[Part, str]:
    scores, labels = (np.load(_checked_copy(name, holds, folder)) for holds in (kind, "labels"))
    return Part(scores, labels), kind


def _archive(name: str, folder: Path) -> tuple[Part, str]:
    with np.load(_checked_copy(name, "both", folder)) as data:
        return Part(data["predictions"], data["ground_truth"]), "probabilities"


def _adult(model: str, folder: Path) -> tuple[Part, str]:
    table = pd.read_csv(_checked_copy("ji_adult", "both", folder))
    positive = table[f"score_{model}"].to_numpy()
    labels = np.unique(table["income-per-year"], return_inverse=True)[1]
    return Part(np.column_stack([1 - positive, positive]), labels), "probabilities"


def _thesis(row: str, folder: Path) -> tuple[Part, str]:
    return join(*load_logits(row, folder)), "logits"
