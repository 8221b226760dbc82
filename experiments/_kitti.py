"""Five classifiers on KITTI as a binary problem: class 0 against the rest."""

from experiments._datasets import Part
from experiments._datasets._features import load_kitti
from experiments._run import Run
from experiments._wenger import compare_and_report, score_with_five_classifiers


def main(run: Run) -> None:
    train, test = (Part(X, (y > 0).astype(int)) for X, y in load_kitti(run.data_dir))
    compare_and_report(run, "kitti", score_with_five_classifiers(run, train, test), 8000)
