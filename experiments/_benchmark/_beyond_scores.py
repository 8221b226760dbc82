"""What features gain over the scores alone, and what updates gain over one fit."""

import warnings
from itertools import islice

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold

from experiments._benchmark._cases import SIZES
from experiments._datasets._public_tables import with_features, with_times
from experiments._jobs import Rows
from experiments._problems import encode
from experiments._run import Run
from experiments._scores import MOST_TEST_ROWS
from experiments._tables import Table, to_text
from gpcal import GPCalibration, metrics

FEWEST_TEST_ROWS, FIRST_ROWS, BATCH = 1000, 1000, 100
PEERS = ("logistic regression", "gradient boosting")


def feature_tables(run: Run) -> list[Table]:
    jobs = [
        (name, table, size, seed)
        for name, table in islice(
            with_features(run.settings.data_dir).items(), 1 if run.settings.quick else None
        )
        for size in run.settings.sizes(SIZES)
        if size + FEWEST_TEST_ROWS <= len(table)
        for seed in run.settings.seeds(10 if size <= SIZES[0] else 3)
    ]
    losses = run.jobs.each(_with_features, jobs).groupby(["file", "rows"]).mean()
    references = {
        "gpcal on the scores alone": losses["scores alone"],
        "the better of logistic regression and gradient boosting on the same columns": losses[
            list(PEERS)
        ].min(axis=1),
    }
    tables = []
    for name, reference in references.items():
        ratios = (losses["features"] / reference).unstack().rename(columns="{:,} rows".format)
        summary = {"geometric mean": np.exp(np.log(ratios).mean()), "median": ratios.median()}
        cells = to_text(pd.concat([ratios, pd.DataFrame(summary).T]), 3)
        tables.append(Table(f"Held-out log-loss, gpcal with features / {name}", cells))
    return tables


def stream_table(run: Run) -> Table:
    streams = islice(with_times(run.settings.data_dir).items(), 1 if run.settings.quick else None)
    jobs = [(name, table[: 1200 if run.settings.quick else None]) for name, table in streams]
    losses = run.jobs.each(_in_time_order, jobs).set_index("file")
    ratios = losses.drop(columns="updated").rdiv(losses["updated"], axis=0)
    title = f"Log-loss after the first {FIRST_ROWS:,} rows, gpcal updated every {BATCH} rows / peer"
    return Table(title, to_text(ratios, 3))


def _with_features(name: str, table: pd.DataFrame, size: int, seed: int) -> Rows:
    table = table.iloc[np.random.default_rng(seed).permutation(len(table))[: size + MOST_TEST_ROWS]]
    scores, labels = table["score"].to_numpy(float), table["label"].to_numpy(int)
    features, fit = table.drop(columns=["score", "label"]), np.arange(len(table)) < size
    typed = features.apply(lambda c: c.astype(float if c.dtype.kind in "biuf" else "category"))
    X = np.column_stack([_log_odds(scores), encode(typed, fit)])
    penalties = {"C": np.geomspace(0.01, 10, 4)}
    search = GridSearchCV(
        LogisticRegression(max_iter=500), penalties, scoring="neg_log_loss", cv=KFold(3)
    )
    peers = search, HistGradientBoostingClassifier(early_stopping=True, random_state=seed)
    with warnings.catch_warnings(action="ignore"):
        plain = GPCalibration().fit(scores[fit], labels[fit])
        ours = GPCalibration().fit(scores[fit], labels[fit], features=features[fit])
        predictions = {
            "scores alone": plain.predict_proba(scores[~fit]),
            "features": ours.predict_proba(scores[~fit], features=features[~fit]),
        }
        for title, peer in zip(PEERS, peers, strict=True):
            predictions[title] = peer.fit(X[fit], labels[fit]).predict_proba(X[~fit])
    losses = {title: metrics.log_loss(labels[~fit], p) for title, p in predictions.items()}
    return [{"file": name, "rows": size, **losses}]


def _in_time_order(name: str, table: pd.DataFrame) -> Rows:
    """Each batch is predicted before it is learned."""
    scores, labels = table["score"].to_numpy(float), table["label"].to_numpy(int)
    log_odds, updated, refitted = _log_odds(scores)[:, None], [], []
    with warnings.catch_warnings(action="ignore"):
        calibrator = GPCalibration().fit(scores[:FIRST_ROWS], labels[:FIRST_ROWS])
        once = calibrator.predict_proba(scores[FIRST_ROWS:])
        for start in range(FIRST_ROWS, len(scores), BATCH):
            recent, batch = slice(start - FIRST_ROWS, start), slice(start, start + BATCH)
            platt = LogisticRegression().fit(log_odds[recent], labels[recent])
            refitted.append(platt.predict_proba(log_odds[batch]))
            updated.append(calibrator.predict_proba(scores[batch]))
            calibrator.partial_fit(scores[batch], labels[batch])
    predictions = {
        "updated": np.vstack(updated),
        "gpcal, fitted once": once,
        f"Platt scaling, refitted on the last {FIRST_ROWS:,} rows": np.vstack(refitted),
    }
    losses = {title: metrics.log_loss(labels[FIRST_ROWS:], p) for title, p in predictions.items()}
    return [{"file": name, **losses}]


def _log_odds(scores: np.ndarray) -> np.ndarray:
    """Rounded scores are often 0 or 1, which a peer must not take literally."""
    return logit(scores.clip(0.005, 0.995))
