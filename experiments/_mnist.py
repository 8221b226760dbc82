"""Five classifiers on MNIST, of which a random 10,000 images are held out."""

from experiments._datasets._features import load_mnist
from experiments._run import Run
from experiments._wenger import compare_and_report, score_with_five_classifiers


def main(run: Run) -> None:
    held_out, train = load_mnist(run.data_dir).divide(10_000)
    compare_and_report(run, "mnist", score_with_five_classifiers(run, train, held_out), 9000)
