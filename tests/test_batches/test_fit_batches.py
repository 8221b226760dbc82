"""`fit_batches` on arrays. test_networks_from_loaders.py has the models."""

import tracemalloc

import numpy as np
import pytest

from gpcal import GPCalibration, TemperatureScaling
from gpcal._batches import LoaderBatch, RowSample
from gpcal._data.positions import Positions

from support import draw_labels, mean_loss, simulate, simulate_images


def in_batches(scores, labels, size):
    return ((scores[i : i + size], labels[i : i + size]) for i in range(0, len(labels), size))


def test_few_batches_give_the_fit_on_all_their_rows(make):
    logits, masks = simulate_images(9, 3)
    masks[:, :2] = 255
    masks[:2] = 255
    options = {"logits": True, "class_axis": 1, "ignore_index": 255}
    np.testing.assert_allclose(
        make(**options).fit_batches(in_batches(logits, masks, 2)).predict_proba(logits),
        make(**options).fit(logits, masks).predict_proba(logits),
    )


def test_labels_may_be_names_and_batches_dicts_or_lists():
    logits, labels = simulate(60, 2)
    names = np.array(["a", "longer"])[np.sort(labels)].tolist()
    margins = np.diff(logits)[np.argsort(labels, kind="stable"), 0].tolist()
    batches = [{"logits": x, "labels": y} for x, y in in_batches(margins, names, 7)]
    fitted = TemperatureScaling(logits=True).fit_batches(batches)
    assert fitted.classes_.tolist() == ["a", "longer"]
    expected = TemperatureScaling(logits=True).fit(logits, labels).temperature_
    assert fitted.temperature_ == pytest.approx(expected)


def test_every_row_of_a_class_is_as_likely_to_stay():
    sample, numbers = RowSample(4000), np.arange(40_000)
    for rows, labels in in_batches(np.column_stack([numbers, -numbers]), numbers % 2, 700):
        sample.add(LoaderBatch(rows, Positions((len(rows),)), labels))
    kept = sample.rows
    np.testing.assert_array_equal(kept.X[:, 0] % 2, kept.y)
    assert len(set(kept.X[:, 0])) == len(kept.y)
    np.testing.assert_allclose(np.bincount(kept.X[:, 0] // 10_000), 500, atol=4 * np.sqrt(500))
    np.testing.assert_allclose(np.bincount(kept.y, kept.sample_weight), 20_000)


def test_a_rare_event_keeps_the_intervals_of_all_rows():
    rng = np.random.default_rng(0)
    scores = rng.normal(-6.5, 1, 300_000)
    labels = (rng.logistic(size=len(scores)) < scores).astype(int)
    whole = GPCalibration(logits=True).fit(scores, labels)
    sampled = GPCalibration(logits=True)
    sampled.fit_batches(in_batches(scores, labels, 10_000), max_scores=15_000)
    assert "on 300,000 rows" in sampled.summary()
    new = np.array([-7.0, -6.0, -5.0])
    widths = [np.diff(np.log(own.predict_interval(new)), axis=0) for own in (sampled, whole)]
    np.testing.assert_allclose(widths[0][..., 1], widths[1][..., 1], rtol=0.2)
    np.testing.assert_allclose(sampled.predict_proba(new), whole.predict_proba(new), rtol=0.05)


def test_memory_does_not_grow_with_the_batches():
    logits, masks = simulate_images(200, 5)
    peaks = []
    for n_batches in (2, 20):
        tracemalloc.start()
        calibrator = TemperatureScaling(logits=True, class_axis=1)
        calibrator.fit_batches([(logits, masks)] * n_batches, max_scores=50_000)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.filterwarnings("ignore:The classes .* are absent")
def test_pooling_keeps_rows_that_a_sample_would_lose():
    rng = np.random.default_rng(0)
    truth = (2.5 * rng.normal(size=(2500, 3000)) - np.log1p(np.arange(3000))).astype(np.float32)
    labels, logits = draw_labels(truth, rng), 1.5 * truth + rng.normal(size=3000).astype(np.float32)
    batches = in_batches(logits[:1500], labels[:1500], 100)
    pooled = GPCalibration(logits=True).fit_batches(batches, max_scores=810_000)  # 270 whole rows
    whole = GPCalibration(logits=True).fit(logits[:1500], labels[:1500])
    assert "on 1,500 rows" in pooled.summary()
    losses = [mean_loss(own.predict_proba(logits[1500:]), labels[1500:]) for own in (pooled, whole)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


def test_a_bar_counts_the_batches(capsys):
    TemperatureScaling(logits=True).fit_batches([simulate(20)] * 3, progress=True)
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("batches", "message"),
    [
        ([], "no labelled row"),
        ([(*simulate(20), "name", "path")], r"must be a pair \(inputs, labels\)"),
        ([simulate(20, 3), simulate(20, 4)], "4 classes, after batches with 3"),
        ([{"input_ids": [[1, 2]], "labels": [0]}], "Pass the model"),
        ([simulate_images(2, 3)], "pass class_axis=1"),
    ],
)
def test_bad_batches_are_explained_and_leave_the_fit_intact(batches, message):
    fitted = TemperatureScaling(logits=True).fit(*simulate())
    before = fitted.temperature_
    with pytest.raises(ValueError, match=message):
        fitted.fit_batches(batches)
    assert fitted.temperature_ == before
