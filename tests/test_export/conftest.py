"""Real databases. Each fixture evaluates an expression on the rows of a data frame."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from glob import glob

import numpy as np
import pytest


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def evaluator(connection, mark):
    def evaluate(expression, frame, **types):
        usual = {
            name: "DOUBLE PRECISION" if frame[name].dtype == float else "TEXT" for name in frame
        }
        kinds = (usual | types).values()
        columns = ", ".join(map("{} {}".format, map(quoted, frame), kinds))
        connection.execute("DROP TABLE IF EXISTS t")
        connection.execute(f"CREATE TABLE t (place INTEGER, {columns})")
        cells = frame.astype(object).where(frame.notna(), None)
        marks = ", ".join([f"({', '.join([mark] * (1 + frame.shape[1]))})"] * len(frame))
        values = [v for i, row in enumerate(cells.to_numpy().tolist()) for v in (i, *row)]
        connection.execute(f"INSERT INTO t VALUES {marks}", values)
        rows = connection.execute(f"SELECT {expression} FROM t ORDER BY place").fetchall()
        return np.array(rows, float)[:, 0]

    return evaluate


@pytest.fixture(scope="session")
def sqlite():
    with closing(sqlite3.connect(":memory:")) as connection:
        yield evaluator(connection, "?")


@pytest.fixture(scope="session")
def duckdb():
    with pytest.importorskip("duckdb").connect() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        yield evaluator(connection, "?")


@pytest.fixture(scope="session")
def postgresql():
    """A server of its own, which listens only on a socket in a temporary folder."""
    psycopg = pytest.importorskip("psycopg")
    control = shutil.which("pg_ctl") or max(glob("/usr/lib/postgresql/*/bin/pg_ctl"), default=None)
    if control is None:
        pytest.skip("needs PostgreSQL's pg_ctl")
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # A socket's path must be short.
        if user:
            shutil.chown(folder, user)

        def run(*arguments):
            command = [control, "-s", "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, user=user, cwd=folder)

        run("init", "-o", "-U test -A trust -E UTF8 --locale C --no-sync")
        run("start", "-l", f"{folder}/log", "-o", f"-h '' -k {folder} -c fsync=off")
        try:
            options = {"host": folder, "user": "test", "dbname": "postgres", "autocommit": True}
            with psycopg.connect(**options) as connection:
                connection.execute("SET TimeZone = 'UTC'")
                yield evaluator(connection, "%s")
        finally:
            run("stop", "-m", "immediate")
