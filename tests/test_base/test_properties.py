"""Invariances, on seeded random problems that reach every path: 2, a few and many classes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from gpcal import GPCalibration, TemperatureScaling

from support import assert_valid, draw_labels

pytestmark = pytest.mark.filterwarnings("ignore:The classes .* are absent")
both = pytest.mark.parametrize("calibrator", [GPCalibration, TemperatureScaling])


@st.composite
def problems(draw):
    """Miscalibrated logits, their labels and a generator."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    truth = 2.5 * rng.normal(size=(200, draw(st.sampled_from([2, 3, 6, 15, 60]))))
    logits = rng.uniform(0.3, 3) * truth + rng.normal(size=truth.shape[1])
    return logits, draw_labels(truth, rng), rng


@given(problems())
def test_row_order_and_batching_do_not_matter(make, problem):
    logits, labels, rng = problem
    order = rng.permutation(len(labels))
    expected = make(logits=True).fit(logits, labels).predict_proba(logits)
    shuffled = make(logits=True).fit(logits[order], labels[order])
    assert_allclose(shuffled.predict_proba(logits[order]), expected[order], atol=1e-6)
    assert_allclose(shuffled.predict_proba(logits[7:8]), expected[7:8], atol=1e-6)


@both
@given(problems(), st.booleans())
def test_class_order_does_not_matter(calibrator, problem, with_ties):
    logits, labels, rng = problem
    logits = logits.round() if with_ties else logits
    order = rng.permutation(logits.shape[1])
    expected = calibrator(logits=True).fit(logits, labels).predict_proba(logits)
    shuffled = calibrator(logits=True, classes=order).fit(logits[:, order], labels)
    assert_allclose(shuffled.predict_proba(logits[:, order]), expected[:, order], atol=1e-5)


@both
@given(problems())
def test_shifting_a_row_or_taking_its_softmax_does_not_matter(calibrator, problem):
    logits, labels, rng = problem
    expected = calibrator(logits=True).fit(logits, labels).predict_proba(logits)
    shifted = logits + 100 * rng.normal(size=(len(labels), 1))
    got = calibrator(logits=True).fit(shifted, labels).predict_proba(shifted)
    assert_allclose(got, expected, atol=1e-6)
    p = softmax(logits, axis=1)
    assert_allclose(calibrator().fit(p, labels).predict_proba(p), expected, atol=1e-6)


@given(problems())
def test_integer_weights_repeat_rows(make, problem):
    logits, labels, rng = problem
    weights = rng.integers(0, 4, size=len(labels))
    weighted = make(logits=True).fit(logits, labels, sample_weight=weights)
    repeated = make(logits=True).fit(logits.repeat(weights, axis=0), labels.repeat(weights))
    assert_allclose(weighted.predict_proba(logits), repeated.predict_proba(logits), atol=1e-6)


def assert_same_order(p, scores):
    for compare in (np.less, np.equal):
        assert_array_equal(
            compare(p[:, :, None], p[:, None]), compare(scores[:, :, None], scores[:, None])
        )


@given(problems(), st.data(), st.booleans(), st.sampled_from([1, -1]))
def test_monotone_keeps_the_order_of_any_logits(problem, data, monte_carlo, sign):
    logits, labels, _ = problem
    calibrator = GPCalibration(logits=True, monotone=True, monte_carlo=monte_carlo, n_draws=3)
    calibrator.fit(sign * logits, labels)
    anything = st.floats(allow_nan=False, max_value=np.finfo(float).max)
    wild = data.draw(arrays(float, (5, logits.shape[1]), elements=anything))
    wild[:, 0] = -2  # no row is wholly masked
    near_ties = 1 + np.spacing(1.0) * logits[:5].round()
    scores = np.vstack([logits, logits.round(), wild, near_ties])
    p = calibrator.predict_proba(scores)
    assert_valid(p, scores.shape)
    assert_same_order(p, scores)


def test_monotone_keeps_the_order_of_zeros_and_subnormals():
    scores = np.array([[0, 5e-324, 1e-323, 1], [0.25, 0.25, 0.25, 0.25], [0, 0, 0.5, 0.5]])
    calibrator = GPCalibration(monotone=True).fit(scores, [0, 1, 2])
    assert_same_order(calibrator.predict_proba(scores), scores)


@both
def test_threads_change_nothing(calibrator, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")  # CI runs everything else on one.
    rng = np.random.default_rng(0)
    logits = 3 * rng.standard_normal((3000, 400), dtype=np.float32)
    fitted = calibrator(logits=True).fit(logits[:300], draw_labels(logits[:300], rng))
    in_parts = np.vstack([fitted.predict_proba(part) for part in np.split(logits, 10)])
    assert_array_equal(fitted.predict_proba(logits), in_parts)
