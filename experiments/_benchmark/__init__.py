"""gpcal and its peers side by side: every headline figure, and cost as the input grows."""

import json
import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any

import pandas as pd
from tqdm.auto import tqdm

from experiments._benchmark import _figures, _report
from experiments._benchmark._beyond_scores import feature_tables, stream_table
from experiments._benchmark._cases import Case, real_cases, simulated_cases
from experiments._benchmark._contenders import BINARY_ONLY, CONTENDERS, OURS, PLAIN, contender
from experiments._benchmark._ratios import CASE, COST, QUALITY
from experiments._benchmark._worker import Worker
from experiments._catalogue import BENCHMARK_PARTS
from experiments._components import chosen
from experiments._datasets._public_scores import withheld
from experiments._jobs import Rows, key_of, write_text
from experiments._ranking import write_ranks
from experiments._run import Run
from experiments._scores import score_files
from experiments._speed import usual_fits
from experiments._tables import Table

TOO_SLOW = "skipped: it was too slow on a smaller input"


def main(run: Run) -> None:
    parts = run.settings.options["parts"] or BENCHMARK_PARTS
    tables: list[Table] = []
    details: list[Table] = []
    methods = dict.fromkeys([OURS, *chosen(run.settings.methods, list(CONTENDERS))])
    if run.settings.quick or run.settings.without_gpflow:
        methods.pop(PLAIN, None)
    for method in methods:
        contender(method)  # A mistyped name should not wait for the others.
    rows: Rows = []
    if "scores" in parts:
        files = score_files(run, list(withheld().index))
        with ThreadPoolExecutor(run.jobs.n_threads) as pool:
            each = pool.map(lambda own: _measure(run, own, real_cases(run, files), False), methods)
            rows += chain.from_iterable(each)
        tables += _report.quality_tables(results := _to_table(rows))
        details += chain(_report.error_tables(results), _report.file_tables(results))
        largest = results[results["rows"] == results["rows"].max()]
        write_ranks(run.output, largest.pivot_table("log_loss", "file", "method"), "data sets")
        run.output.write_figure("quality", _figures.draw_quality(results, run.output))
    if "features" in parts:
        tables += feature_tables(run)
    if "streams" in parts:
        tables.append(stream_table(run))
    if "speed" in parts:
        run.output.notes += usual_fits(run.settings.data_dir, 200 if run.settings.quick else 1)
    if "scaling" in parts:
        for method in methods:
            rows += _measure(run, method, simulated_cases(run), True)
        details += _report.cost_tables(results := _to_table(rows))
        run.output.write_figure("scaling", _figures.draw_scaling(results, run.output))
    tables += _report.failure_tables(results := _to_table(rows))
    run.output.write_results(results, tables + details, n_shown=len(tables))
    # A new run times everything anew.
    shutil.rmtree(run.jobs.cache / "unfinished", ignore_errors=True)


def _to_table(rows: Rows) -> pd.DataFrame:
    return pd.DataFrame(rows).reindex(columns=[*CASE, "method", *QUALITY, *COST, "reason"])


def _measure(run: Run, method: str, cases: Iterable[Case], is_timing: bool) -> Rows:
    rows, given_up, limit = [], set(), run.settings.options["time_limit"]
    with Worker(method, limit, is_timing) as worker:
        for case in tqdm(cases, method, disable=None):
            if not _applies(run, method, case):
                continue
            line = case.place["series"], case.place["file"]
            outcome: dict[str, Any] = {"reason": TOO_SLOW}
            if line not in given_up:
                outcome = _outcome(run, worker, case)
            is_slow = is_timing and outcome.get("fit_time", 0) > limit / 3
            if is_slow or outcome["reason"].startswith("over"):
                given_up.add(line)
            rows.append(case.place | {"method": method} | outcome)
    return rows


def _applies(run: Run, method: str, case: Case) -> bool:
    """GPflow takes seconds for any fit, so on real files it gets one split of 1,000 rows."""
    if method == PLAIN and case.place["series"] == "real":
        return (case.place["rows"], case.place["seed"]) == (1000, run.settings.seed)
    return method not in BINARY_ONLY or case.place["classes"] == 2


def _outcome(run: Run, worker: Worker, case: Case) -> dict[str, Any]:
    key = key_of(contender(worker.method), worker.method, worker.time_limit, case)
    if not (path := run.jobs.cache / "unfinished" / f"{key}.json").exists():
        outcome = worker.measure(case.fit, case.test, case.logits)
        write_text(path, json.dumps(outcome))
    return json.loads(path.read_bytes())
