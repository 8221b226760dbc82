"""The cost of a calibrator where it is served: in a database, and for one request."""

import runpy
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from experiments._measure import in_turns, ratio
from gpcal import GPCalibration

QUERIED = ("housing_california", "census_employment", "clinical_model")
REQUESTED, N_FEATURES = "clinical_model", 13
N_QUERIED_ROWS = 100_000


def sql(data_dir: Path, shrink: int, postgresql: str | None) -> Iterator[str]:
    """Each time includes reading the expression. DuckDB gets one thread."""
    import duckdb

    for name in QUERIED[: None if shrink == 1 else 1]:
        fitted, rows = _fitted(data_dir, name, shrink)
        rows = rows.sample(N_QUERIED_ROWS // shrink, replace=True, random_state=0)
        rows["score"] *= 1 - np.linspace(0, 1e-6, len(rows))  # or a database could skip copies
        query = f"SELECT AVG({_as_sql(fitted)}) FROM scores"
        work = f"{name}, {len(rows):,} rows with {rows.shape[1] - 1} features"
        with duckdb.connect(config={"threads": 1}) as base:
            base.from_df(rows).to_table("scores")
            predict = partial(fitted.predict_proba, rows["score"], features=rows)
            times = in_turns([partial(base.execute, query), predict], 3)
        yield ratio(
            f"DuckDB, {work}, {len(query) / 1e3:.0f} KB", times[0], times[1], "predict_proba"
        )
        if postgresql is not None:
            shipped, plain = _in_postgresql(postgresql, rows, query)
            yield ratio(f"PostgreSQL, {work}", shipped, plain, "the same with jit=off")
    yield _many_levels(shrink)


def one_request(data_dir: Path, shrink: int) -> Iterator[str]:
    fitted, rows = _fitted(data_dir, REQUESTED, shrink, N_FEATURES)
    (record,) = rows[:1].to_dict("records")
    score, columns = [record.pop("score")], {str(name): [value] for name, value in record.items()}
    with tempfile.TemporaryDirectory() as folder:
        fitted.export(path := Path(folder, "model.py"))
        exported = runpy.run_path(str(path))["predict_proba"]
    works = [partial(own, score, features=columns) for own in (fitted.predict_proba, exported)]
    times = in_turns(works, 2000 // shrink)
    yield ratio(f"one row with {len(record)} features", times[0], times[1], "the Python export")


def _fitted(
    data_dir: Path, name: str, shrink: int, n_features: int | None = None
) -> tuple[GPCalibration, pd.DataFrame]:
    """Return a fit on a file of scores with features, and those columns."""
    if not (path := data_dir / "features" / f"{name}.parquet").is_file():
        raise FileNotFoundError(f"{path} does not exist. Save a score, a label and features there.")
    rows = pd.read_parquet(path)[: None if shrink == 1 else 200]
    features = rows.drop(columns=["score", "label"]).iloc[:, :n_features]
    fitted = GPCalibration().fit(rows["score"], rows["label"], features=features)
    return fitted, features.assign(score=rows["score"])


def _as_sql(fitted: GPCalibration) -> str:
    with tempfile.TemporaryDirectory() as folder:
        fitted.export(path := Path(folder, "model.sql"))
        return path.read_text(encoding="utf-8")


def _in_postgresql(address: str, rows: pd.DataFrame, query: str) -> list[float]:
    """Return the times with the server's own settings and with jit=off, on a temporary table."""
    import psycopg
    from psycopg.sql import SQL, Identifier

    kinds = (SQL("float8" if rows[name].dtype.kind in "fi" else "text") for name in rows)
    columns = SQL(", ").join(map(SQL("{} {}").format, map(Identifier, rows.columns), kinds))
    with psycopg.connect(address, autocommit=True, prepare_threshold=None) as base:
        base.execute(SQL("CREATE TEMPORARY TABLE scores ({})").format(columns))
        with base.cursor().copy("COPY scores FROM STDIN CSV") as copy:
            copy.write(rows.to_csv(index=False, header=False))
        base.execute("ANALYZE scores")
        queries = f"RESET jit; {query}", f"SET jit = off; {query}"
        return in_turns([partial(base.execute, own.encode()) for own in queries], 2)


def _many_levels(shrink: int) -> str:
    rng, times = np.random.default_rng(0), []
    n_rows, n_levels = 1_000_000 // shrink, max(10_000 // shrink, 200)
    for size in (n_levels, 100):
        sites, log_odds = rng.integers(size, size=n_rows), rng.normal(size=n_rows)
        labels = rng.random(n_rows) < expit(log_odds * (1 + np.sin(sites) / 3) + np.cos(sites))
        table = pd.DataFrame({"score": log_odds, "site": np.char.add("site ", sites.astype(str))})
        fitted = GPCalibration(logits=True).fit(table["score"], labels, subgroups=table["site"])
        with closing(sqlite3.connect(":memory:")) as base:
            table.to_sql("scores", base)
            query = f"SELECT AVG({_as_sql(fitted)}) FROM scores"
            times += in_turns([partial(base.execute, query)], 1)
    name = f"SQLite, {n_rows:,} rows with {n_levels:,} levels"
    return ratio(name, times[0], times[1], "the same with 100 levels")
