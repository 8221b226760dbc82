"""The protocol of Wenger et al.: ten random splits, of which 1,000 rows calibrate."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from classifiers import make_classifier
from experiments._datasets import Part
from experiments._figures import draw_errors, draw_reliability
from experiments._run import TOP_LABEL_ERRORS, Run, ScoreFile
from experiments._tables import Table, by_method, column_title, read_published, to_text
from gpcal import metrics

CLASSIFIERS = ("adaboost", "xgboost", "mondrian-forest", "random-forest", "mlp")
PAPER_ECE = partial(TOP_LABEL_ERRORS["ece"], n_bins=100, form="bin_centre")
CALIBRATION_SIZE = 1000


def score_with_five_classifiers(run: Run, train: Part, held_out: Part) -> dict[str, ScoreFile]:
    if run.quick:
        train, held_out = train.sample(300), held_out.sample(400)
    files = {}
    for name in CLASSIFIERS:
        try:
            classifier = make_classifier(name)
        except ImportError as error:
            run.not_run[name] = str(error)
            continue
        if name == "random-forest":
            classifier.set_params(n_jobs=-1)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            files[name] = run.score(
                name, classifier, train, held_out
            )  # 200 epochs are the protocol
    return files


def compare_and_report(run: Run, dataset: str, files: dict[str, ScoreFile], n_test: int) -> None:
    """A file with too few rows for the protocol tests on what is left, or is halved."""
    tables, published = [], read_published("wenger", dataset)
    for name, data in files.items():
        n_rows = len(data.labels)
        size = CALIBRATION_SIZE if n_rows > 1.2 * CALIBRATION_SIZE else n_rows // 2
        protocol = {"calibration_size": size, "test_size": min(n_test, n_rows - size)}
        measures = TOP_LABEL_ERRORS | {"paper_ece": PAPER_ECE}
        n_splits = 1 if run.quick else 10
        tables.append(run.compare(name, data, n_splits=n_splits, measures=measures, **protocol))
        mask = np.random.default_rng(0).permutation(n_rows) < size
        shown = {
            k: v for k, v in run.calibrators(data).items() if k in ("none", "temperature", "gp")
        }
        run.write_figure(f"reliability-{name}.png", draw_reliability(data, mask, shown))

    splits = pd.concat(tables, ignore_index=True)
    paper = to_text(by_method(splits, "paper_ece"), published=[published])
    results = [Table(f"{dataset}: ECE by the paper's estimator (published in brackets)", paper)]
    for metric in (name for name in splits if name in metrics.METRICS or name.endswith("_time")):
        cells = to_text(by_method(splits, metric), spread=by_method(splits, metric, "std"))
        results.append(Table(f"{dataset}: {column_title(metric)}", cells))
    run.write_results(splits, results)
    run.write_figure("ece.png", draw_errors(splits, "paper_ece", "ECE, 100 bin centres", published))
