"""A classification problem: one of the papers', or a user's table."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import gpcal
from experiments._datasets import Part
from experiments._datasets._features import load_kitti, load_mnist
from experiments._run import Run
from experiments._types import Floats, Integers

READING_OPTIONS = ("features", "by", "group", "encoding", "sheet")
MOST_HELD_OUT = 10_000
FEWEST_ROWS = 40
MOST_LEVELS, MOST_WORDS = 100, 500  # in each column; the rarer levels share one indicator


class Problem(NamedTuple):
    name: str
    train: Part  # The labels are column indices.
    held_out: Part
    n_classes: int
    groups: Integers | None = None  # of the held-out rows
    is_published: bool = False


def load_problem(run: Run) -> Problem:
    """`data` is a table if `label` names one of its columns, and otherwise a paper's data set."""
    data, label = run.settings.options["data"], run.settings.options.get("label")
    if label is not None:
        return _from_table(run, data, label)
    if isinstance(data, str) and data == "mnist":
        held_out, train = load_mnist(run.settings.data_dir).divide(MOST_HELD_OUT, run.settings.seed)
        return Problem(data, train, held_out, 10, is_published=True)
    if isinstance(data, str) and data == "kitti":
        return Problem(data, *load_kitti(run.settings.data_dir), 8, is_published=True)
    raise ValueError("Name the column of the true class with --label, or pass mnist or kitti.")


def _from_table(run: Run, data: Any, label: str) -> Problem:
    reading = {name: run.settings.options.get(name) for name in READING_OPTIONS}
    features, labels, groups, identifiers = gpcal.read_examples(data, label, **reading)
    if len(labels) < FEWEST_ROWS:
        raise ValueError(f"The data have {len(labels)} rows. Pass at least {FEWEST_ROWS}.")
    classes, indices = np.unique(labels, return_inverse=True)
    units = _units(features, groups)
    is_held_out = hold_out(indices, units, run.settings.seed)
    X = encode(features, ~is_held_out)
    if identifiers:
        run.output.notes.append(f"Left out as identifiers: {', '.join(map(repr, identifiers))}.")
    if groups is not None and reading["group"] is None:
        n_units = len(np.unique(units))
        run.output.notes.append(
            f"The rows seem to be of {n_units:,} units, which no split divides."
        )
    run.output.facts["data"] = {
        "classes": classes.tolist(),
        "features": features.dtypes.astype(str).to_dict(),
        "n_training": int(np.sum(~is_held_out)),
        "n_held_out": int(np.sum(is_held_out)),
    }
    train, held_out = (Part(X[rows], indices[rows]) for rows in (~is_held_out, is_held_out))
    name = "data" if isinstance(data, pd.DataFrame) else Path(data).stem
    return Problem(
        name, train, held_out, len(classes), None if groups is None else units[is_held_out]
    )


def _units(features: pd.DataFrame, groups: Any) -> Integers:
    """Number the rows that stay on one side: those of a group, and the copies of a row.

    Rows of a few categories are equal by chance, and a classifier has to see each kind of them.
    """
    copies = pd.factorize(pd.util.hash_pandas_object(features, index=False))[0]
    n_rows, n_distinct = len(copies), copies.max() + 1
    has_detail = features.nunique().max() > n_distinct / 2 > FEWEST_ROWS / 2
    if groups is None:
        return copies if has_detail or n_distinct >= n_rows / 2 else np.arange(n_rows)
    units = pd.factorize(groups)[0]
    links = coo_array((np.ones(n_rows), (units, n_rows + copies)), (2 * n_rows, 2 * n_rows))
    joined = connected_components(links, directed=False)[1][units]
    return joined if has_detail and np.bincount(joined).max() <= n_rows / 10 else units


def hold_out(labels: Integers, units: Integers, seed: int) -> np.ndarray:
    """Half of each class's units, or about 10,000 rows of them. Every class stays in training."""
    rng, share = np.random.default_rng(seed), min(0.5, MOST_HELD_OUT / len(labels))
    rows = pd.DataFrame({"label": labels, "unit": units}).iloc[rng.permutation(len(labels))]
    firsts = rows.drop_duplicates("unit")
    place = firsts.groupby("label").cumcount()
    held = firsts["unit"][np.floor((place + 1) * share) > np.floor(place * share)]
    is_held_out = np.isin(units, np.setdiff1d(held, rows.drop_duplicates("label")["unit"]))
    if is_held_out.sum() < FEWEST_ROWS / 4:
        raise ValueError(
            f"Only {is_held_out.sum()} rows can be held out. Pass more rows, or smaller groups."
        )
    return is_held_out


def encode(features: pd.DataFrame, is_training: np.ndarray) -> Floats:
    """Numbers on comparable scales and without gaps, by rules that the training rows alone set."""
    columns = {}
    steps: list[tuple[str, Any, str | list[str]]] = []
    for place, (_, column) in enumerate(features.loc[:, features[is_training].count() > 0].items()):
        name = f"column {place}"
        if column.dtype == "string":
            columns[name] = column.fillna("")
            steps.append(
                (name, TfidfVectorizer(max_features=MOST_WORDS, token_pattern=r"\w+|^$"), name)
            )
        elif column.dtype == "category":
            columns[name] = column.cat.codes
            levels = OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=MOST_LEVELS)
            steps.append((name, levels, [name]))
        else:
            if column.dtype.kind == "M":
                column = (column - pd.Timestamp(2000, 1, 1)).dt.total_seconds()
            columns[name] = column.where(np.isfinite(column))
    if numbers := [name for name, column in columns.items() if column.dtype.kind == "f"]:
        gaps = SimpleImputer(strategy="median", add_indicator=True)
        steps.append(("numbers", make_pipeline(StandardScaler(), gaps), numbers))
    table = pd.DataFrame(columns)
    encoder = ColumnTransformer(steps, sparse_threshold=0).fit(table[is_training])
    return encoder.transform(table).astype(np.float32)
