"""The cost of the default calibrator, as ratios to peers measured in the same run."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from scipy.special import softmax

from experiments._measure import Sample, peak_bytes, read_logits, resample, seconds
from experiments._run import Run
from gpcal import GPCalibration


def main(run: Run) -> None:
    run.write_lines("figures.txt", _figures(run.data_dir, run.quick))


def _figures(data_dir: Path, quick: bool) -> Iterator[str]:
    """Yield one line per figure. `quick` uses a fiftieth of the rows of the large inputs."""
    shrink = 50 if quick else 1
    wide = resample(
        read_logits(data_dir, "imagenet_val1300_resnet50"), 25_000 // shrink, rotate=True
    )
    yield _fit_time(wide, repeats=2)
    yield f"fit {_shape(wide)}: extra memory {_fit_memory(wide):.2f} x the input"
    ours = seconds(partial(_fit(wide).predict_proba, wide[0]), 5)
    yield _ratio(
        f"predict {_shape(wide)}", ours, seconds(partial(softmax, wide[0], 1), 5), "softmax"
    )

    ten = read_logits(data_dir, "kangsepp_cifar10_resnet110")
    for n_rows in (1000, 10_000):
        yield _fit_time((ten[0][:n_rows], ten[1][:n_rows]), repeats=2 if quick else 15)
    row = ten[0][:1]
    ours, theirs = (
        seconds(partial(f, row), 3000) for f in (_fit(ten).predict_proba, partial(softmax, axis=1))
    )
    yield _ratio("predict 1 x 10", ours, theirs, "softmax")
    for sample in (read_logits(data_dir, "ferrer_fvcaus_plda"), ten):
        small, large = (resample(sample, n_rows // shrink) for n_rows in (100_000, 1_000_000))
        times = (seconds(partial(_fit, rows), 2) for rows in (large, small))
        yield _ratio(f"fit {_shape(large)}", next(times), next(times), "a tenth of the rows")
        for rows in (small, large):
            yield f"fit {_shape(rows)}: extra memory {_fit_memory(rows):.2f} x the input"


def _fit(sample: Sample) -> GPCalibration:
    return GPCalibration(logits=True).fit(*sample)


def _fit_time(sample: Sample, repeats: int) -> str:
    # The bare solver is private, but CalibratedClassifierCV's overhead would flatter us.
    from sklearn.calibration import _TemperatureScaling

    ours = seconds(partial(_fit, sample), repeats)
    theirs = seconds(partial(_TemperatureScaling().fit, *sample), repeats)
    return _ratio(f"fit {_shape(sample)}", ours, theirs, "scikit-learn's temperature scaling")


def _fit_memory(sample: Sample) -> float:
    return peak_bytes(partial(_fit, sample)) / sample[0].nbytes


def _shape(sample: Sample) -> str:
    return "{:,} x {:,}".format(*sample[0].shape)


def _ratio(work: str, ours: float, theirs: float, peer: str) -> str:
    return f"{work}: {ours / theirs:.2f} x {peer} ({ours:.3g} s against {theirs:.3g} s)"
