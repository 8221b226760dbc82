"""Pretrained networks on ImageNet validation photos, and any logits cached from them."""

from typing import Any

import numpy as np
import pandas as pd

from classifiers._cnn._recipes import IMAGENET_NETWORKS
from experiments._components import build_classifier, chosen
from experiments._cross_validation import CALIBRATION_SIZE, compare_on_splits, report
from experiments._datasets._images import load_imagenet
from experiments._run import Run
from experiments._scores import MOST_TEST_ROWS, ScoreFile, score
from experiments._tables import Table, to_text

IN_THE_PAPER = [name for name in IMAGENET_NETWORKS if name != "densenet161"]
SMALL_NETWORK = "resnet18.a1_in1k"
LARGEST_SHORTFALL = 3  # in standard errors of the accuracy


def main(run: Run) -> None:
    networks, files = (
        chosen(run.settings.classifiers, IN_THE_PAPER, [SMALL_NETWORK] * run.settings.quick),
        {},
    )
    try:
        photos = load_imagenet(
            run.settings.options["images"] or run.settings.data_dir / "imagenet_photos"
        )
    except (FileNotFoundError, ImportError) as error:
        run.output.not_run[", ".join(networks)], networks = str(error), {}
    for name in networks:
        row, shown = name.removeprefix("timm/"), photos.sample(64) if run.settings.quick else photos
        try:
            files[row] = score(run, row, _network(run, name), None, shown)
        except OSError as error:
            run.output.not_run[name] = str(error)
    for path in sorted(run.settings.data_dir.glob("scores/imagenet_*.npz")):
        data, rows = ScoreFile.read(path), slice(60 if run.settings.quick else None)
        files[path.stem] = ScoreFile(data.scores[rows], data.labels[rows], data.logits)
    if not files:
        raise FileNotFoundError(next(iter(run.output.not_run.values())))
    sizes = [len(data.labels) for name, data in files.items() if name in IN_THE_PAPER]
    has_enough = min(sizes, default=0) >= CALIBRATION_SIZE + MOST_TEST_ROWS
    if not has_enough:
        run.output.notes.append(
            "The paper's ECEs are left out. They rest on 9,000 test photos, and an ECE grows as "
            "the photos get fewer."
        )
    splits = compare_on_splits(run, files, MOST_TEST_ROWS)
    report(run, "imagenet", files, splits, has_enough, [accuracy_table(run, files)])


def accuracy_table(run: Run, files: dict[str, ScoreFile]) -> Table:
    """Wrong preprocessing or labels show as an accuracy well below the network's published one."""
    right = {name: data.scores.argmax(axis=1) == data.labels for name, data in files.items()}
    measured = pd.Series({name: 100 * own.mean() for name, own in right.items()})
    published = run.settings.published("accuracy", "imagenet")["accuracy"].reindex(measured.index)
    n_photos = pd.Series({name: len(own) for name, own in right.items()})
    errors = np.sqrt(published * (100 - published) / n_photos)
    figures = {"Measured": measured, "Published": published, "Difference": measured - published}
    cells = to_text(pd.DataFrame(figures | {"Standard error": errors}), 1)
    is_low = measured < published - LARGEST_SHORTFALL * errors
    verdicts = np.where(
        is_low, "too low: check the photos, their folders and the weights", "passed"
    )
    cells["Check"] = np.where(published.isna(), "-", verdicts)
    return Table("Top-1 accuracy in percent, on all the photos", cells)


def _network(run: Run, name: str) -> Any:
    if ":" in name:
        return build_classifier(name, run.settings.seed, run.jobs.n_threads)
    known = name if name in IMAGENET_NETWORKS else f"timm/{name.removeprefix('timm/')}"
    network = build_classifier(known, run.settings.seed, run.jobs.n_threads)
    return network.set_params(mixed_precision=run.settings.options["mixed_precision"])
