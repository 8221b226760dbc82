"""gpcal and its peers side by side: quality on real scores, and cost as the input grows."""

import json
import shutil
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
from tqdm.auto import tqdm

from experiments._benchmark import _figures, _report
from experiments._benchmark._cases import Case, real_cases, simulated_cases
from experiments._benchmark._contenders import BINARY_ONLY, CONTENDERS, OURS, PLAIN, contender
from experiments._benchmark._ratios import CASE, COST, QUALITY
from experiments._benchmark._worker import Worker
from experiments._components import chosen
from experiments._run import Run
from experiments._scores import score_files

TOO_SLOW = "skipped: it was too slow on a smaller input"


def main(run: Run) -> None:
    limit = run.options["time_limit"]
    methods = dict.fromkeys([OURS, *chosen(run.methods, list(CONTENDERS))])
    if run.quick or run.without_gpflow:
        methods.pop(PLAIN, None)
    for method in methods:
        contender(method)  # A mistyped name should not wait for the others.
    files = score_files(run)
    rows = [row for method in methods for row in _run_method(run, files, method, limit)]
    results = pd.DataFrame(rows).reindex(columns=[*CASE, "method", *QUALITY, *COST, "reason"])
    tables = [*_report.quality_tables(results), *_report.cost_tables(results)]
    tables += _report.detail_tables(results)
    run.write_results(results, tables, n_shown=len(tables))
    run.write_figure("quality.png", _figures.draw_quality(results))
    run.write_figure("scaling.png", _figures.draw_scaling(results))
    shutil.rmtree(run.cache / "unfinished")  # A new run measures everything anew.


def _run_method(
    run: Run, files: dict[str, Path], method: str, limit: float
) -> Iterator[dict[str, Any]]:
    given_up = set()
    with Worker(method, limit) as worker:
        for case in tqdm(chain(real_cases(run, files), simulated_cases(run)), method, disable=None):
            if not _applies(run, method, case):
                continue
            line = case.place["series"], case.place["file"]
            outcome: dict[str, Any] = {"reason": TOO_SLOW}
            if line not in given_up:
                outcome = _outcome(run, worker, case)
            slow = line[0] != "real" and outcome.get("fit_time", 0) > limit / 3
            if slow or outcome["reason"].startswith("over"):
                given_up.add(line)
            yield case.place | {"method": method} | outcome


def _applies(run: Run, method: str, case: Case) -> bool:
    """GPflow takes seconds for any fit, so on real files it gets one split of 1,000 rows."""
    if method == PLAIN and case.place["series"] == "real":
        return (case.place["rows"], case.place["seed"]) == (1000, run.seed)
    return method not in BINARY_ONLY or case.place["classes"] == 2


def _outcome(run: Run, worker: Worker, case: Case) -> dict[str, Any]:
    key = joblib.hash((worker.method, worker.time_limit, case))
    if not (path := run.cache / "unfinished" / f"{key}.json").exists():
        outcome = worker.measure(case.fit, case.test, case.logits)
        run.write(path.relative_to(run.out), json.dumps(outcome))
    return json.loads(path.read_bytes())
