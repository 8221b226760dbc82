"""Online calibration."""

import pickle

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

import gpcal
from gpcal import GPCalibration
from gpcal.gp import stream

from support import (
    HARD_LOGITS,
    HARD_PROBABILITIES,
    assert_valid,
    draw_labels,
    mean_loss,
    real_split,
    simulate,
)

Z, Y = simulate(9000)


def distort(z):
    return 2 * z + np.sin(z) + [1.5, 0, 0, 0]


def feed(calibrator, scores, labels, size=100):
    for start in range(0, len(labels), size):
        calibrator.partial_fit(scores[start : start + size], labels[start : start + size])
    return calibrator


def new(**options):
    return GPCalibration(logits=True, **options)


def held_out_loss(calibrator, transform=distort):
    return mean_loss(calibrator.predict_proba(transform(Z[4000:])), Y[4000:])


@pytest.fixture
def _short_memory(monkeypatch):
    monkeypatch.setattr(stream, "KEPT_ROWS", 60)


@pytest.mark.parametrize("name", ["kangsepp_cifar10_resnet110", "ferrer_agnews_gpt2"])
@pytest.mark.parametrize("n_fitted", [0, 100])
@pytest.mark.slow
def test_a_real_stream_ends_within_one_percent_of_a_batch_fit(name, n_fitted):
    _, (scores, labels), (new_scores, truth) = real_split(name, 5000)
    start = new().fit(scores[:n_fitted], labels[:n_fitted]) if n_fitted else new()
    online, batch = feed(start, scores[n_fitted:], labels[n_fitted:]), new().fit(scores, labels)
    losses = [mean_loss(c.predict_proba(new_scores), truth) for c in (online, batch)]
    assert losses[0] < 1.01 * losses[1]
    assert online.temperature_ == pytest.approx(batch.temperature_, rel=0.1)
    assert online.elbo_ == pytest.approx(batch.elbo_, rel=0.02)


@pytest.mark.parametrize("options", [{}, {"monotone": True}, {"classwise": False}])
def test_the_posterior_is_that_of_all_the_rows(options):
    scores, labels = distort(Z[:4000]), Y[:4000]
    batch = new(**options).fit(scores, labels)
    for start, seen in [(new(**options), 0), (new(**options).fit(scores[:3000], Y[:3000]), 3000)]:
        online = feed(start, scores[seen:], labels[seen:], 250)
        assert np.abs(online.predict_proba(scores) - batch.predict_proba(scores)).mean() < 0.003
        widths = [np.ptp(c.predict_interval(scores[:50]), axis=0).mean() for c in (online, batch)]
        assert widths[0] == pytest.approx(widths[1], rel=0.15)
        assert "on 4,000 rows" in online.summary()


def test_a_short_stream_is_exactly_a_fit_and_fit_starts_anew():
    online = feed(new(), Z[:30], Y[:30], size=1)
    expected = new().fit(Z[:30], Y[:30]).predict_proba(Z[:50])
    np.testing.assert_allclose(online.predict_proba(Z[:50]), expected, rtol=1e-9)
    np.testing.assert_array_equal(online.fit(Z[:30], Y[:30]).predict_proba(Z[:50]), expected)


def test_the_state_stops_growing():
    # After these first rows, it keeps a fit for each rate of forgetting.
    calibrator, sizes = new().partial_fit(Z[:1000] + 1, Y[:1000]), []
    for start in (0, 1500, 3000):
        feed(calibrator, Z[start:][:1500], Y[start:][:1500], 500)
        sizes.append(len(pickle.dumps(calibrator)))
    assert sizes[2] < 1.001 * sizes[0]


def test_scores_may_leave_the_range_of_the_first_batches():
    scores = distort(Z[:4000])
    order = np.argsort(np.ptp(scores, axis=1))
    online = feed(new(), scores[order], Y[order])
    assert held_out_loss(online) < 1.01 * held_out_loss(new().fit(scores, Y[:4000]))


def test_first_batches_may_lack_classes():
    names = np.array([*"dcba"])
    order = np.concatenate([np.argsort(Y[:300], kind="stable"), np.arange(300, 2000)])
    online = new().partial_fit(distort(Z[order[:1]]), names[Y[order[:1]]], classes=names)
    feed(online, distort(Z[order[1:]]), names[Y[order[1:]]])
    assert held_out_loss(online) < 1.005 * held_out_loss(new().fit(distort(Z[:2000]), Y[:2000]))


@pytest.mark.filterwarnings("ignore:The classes .* are absent")
@pytest.mark.parametrize("size", [100, 500, 2000])
@pytest.mark.parametrize("case", ["four classes", "rare class last", "rare class first"])
def test_a_stream_sorted_by_class_is_refused(case, size):
    z, y = (Z, Y) if case == "four classes" else rare_event(0.08)
    order = np.argsort(-y if case == "rare class first" else y, kind="stable")
    with pytest.raises(ValueError, match=r"sorted by class.*fit_batches"):
        feed(new(increasing=False), z[order], y[order], size)


def rare_event(rate):
    log_odds = np.random.default_rng(0).normal(np.log(rate) - 1, 1.5, 4000)
    return log_odds, (log_odds + np.random.default_rng(1).logistic(size=4000) > 0).astype(int)


@pytest.mark.parametrize("rate", [0.001, 0.01, 0.3])
def test_batches_without_a_positive_or_sorted_within_are_fine(rate):
    z, y = rare_event(rate)
    order = np.lexsort((y, np.arange(4000) // 400))
    fits = feed(new(), z[order], y[order], 400), new().fit(z, y)
    assert np.divide(*(mean_loss(fit.predict_proba(z), y) for fit in fits)) < 1.05


@pytest.mark.parametrize("change", ["temperature", "class shares"])
def test_it_recovers_from_a_change_with_forgetting_and_not_without(change):
    truth = Z / 8 if change == "temperature" else Z + np.array([3, 0, 0, -2])
    labels = draw_labels(truth, np.random.default_rng(1))
    best = mean_loss(softmax(truth[6000:], axis=1), labels[6000:])
    excess = []
    for forgetting in (0.002, 0):
        calibrator = feed(new(forgetting=forgetting), Z[:3000], Y[:3000], 500)
        feed(calibrator, Z[3000:6000], labels[3000:6000], 200)
        excess.append(mean_loss(calibrator.predict_proba(Z[6000:]), labels[6000:]) / best - 1)
    assert excess[0] < 0.02 < 0.04 < excess[1]


def test_forgetting_weighs_rows_by_their_age_whatever_the_batches():
    expected = feed(new(forgetting=0.01), Z[:200], Y[:200], 200)
    assert expected.fit_.posterior.weight == pytest.approx(np.sum(0.99 ** np.arange(200)))
    weighted = new().fit(Z[:200], Y[:200], 0.99 ** np.arange(199, -1, -1))
    assert expected.temperature_ == pytest.approx(weighted.temperature_, rel=0.02)
    expected = expected.predict_proba(Z[:9])
    for size in (30, 70):
        got = feed(new(forgetting=0.01), Z[:200], Y[:200], size).predict_proba(Z[:9])
        np.testing.assert_allclose(got, expected, rtol=1e-6)


@pytest.mark.usefixtures("_short_memory")
@pytest.mark.parametrize(("n_classes", "fits_first"), [(2, False), (4, True), (40, False)])
def test_a_saved_stream_goes_on_as_well_as_one_that_was_never_saved(
    n_classes, fits_first, tmp_path
):
    z, y = simulate(2400, n_classes)
    z = HARD_LOGITS["masked"](z, y).astype("f4")
    kept, reloaded = (new(forgetting=0.001) for _ in range(2))
    for rows in np.split(np.arange(400), [30, 31, 200, 300]):
        for calibrator in (kept, reloaded):
            (calibrator.fit if fits_first and not rows[0] else calibrator.partial_fit)(
                z[rows], y[rows]
            )
        reloaded.save(tmp_path / "model.json")
        reloaded = gpcal.load(tmp_path / "model.json")
        losses = [mean_loss(own.predict_proba(z[400:]), y[400:]) for own in (reloaded, kept)]
        assert losses[0] <= 1.002 * losses[1]


@pytest.mark.parametrize("saved_at", [500, 1500])
def test_a_saved_stream_keeps_its_log_loss_and_its_discount(saved_at, tmp_path):
    z, y = distort(Z[:1500]).repeat(2, axis=0), Y[:1500].repeat(2)
    kept = feed(new(), z[:saved_at], y[:saved_at], 500)
    kept.save(tmp_path / "model.json")
    fits = [
        feed(own, z[saved_at:], y[saved_at:], 500)
        for own in (gpcal.load(tmp_path / "model.json"), kept)
    ]
    assert held_out_loss(fits[0]) == pytest.approx(held_out_loss(fits[1]), rel=0.002)
    assert "discounted by 2 " in fits[0].summary()


@pytest.mark.usefixtures("_short_memory")
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("logits", "name"),
    [*((True, n) for n in HARD_LOGITS), *((False, n) for n in HARD_PROBABILITIES)],
)
def test_hard_inputs_before_and_after_plain_ones(logits, name):
    z, y = Z[:140], Y[:140]
    plain = z if logits else softmax(z, axis=1)
    hard = (HARD_LOGITS if logits else HARD_PROBABILITIES)[name](z, y)
    for first, second in ((plain, hard), (hard, plain)):
        calibrator = feed(feed(GPCalibration(logits=logits), first, y, 70), second, y, 70)
        assert_valid(calibrator.predict_proba(np.vstack([plain, hard])), (280, 4))


@pytest.mark.usefixtures("_short_memory")
def test_an_update_that_cannot_descend_stops_and_says_so():
    z, y = Z[:140], Y[:140]
    calibrator = feed(new(), z, y, 70)
    with pytest.warns(ConvergenceWarning, match="extreme size"):
        feed(calibrator, z * 1e307, y, 70)
    assert calibrator.n_iter_ < calibrator.max_iter


def test_a_bad_batch_leaves_the_fit_as_it_was():
    calibrator = feed(new(), Z[:100], Y[:100])
    before = pickle.dumps(calibrator)
    for batch, message in [
        ((Z[:2], [0, 9]), "unknown label 9"),
        ((Z[:2, :3], [0, 1]), "3 features"),
        ((Z[:2], [0, 1], [3, 2, 1, 0]), "classes must stay"),
    ]:
        with pytest.raises(ValueError, match=message):
            calibrator.partial_fit(*batch)
    assert pickle.dumps(calibrator) == before
    with pytest.raises(ValueError, match="pass 1 / N"):
        new(forgetting=0.99).partial_fit(Z[:9], Y[:9])
    assert not hasattr(GPCalibration.published(), "partial_fit")


def test_a_stream_goes_on_from_an_exact_fit_of_many_classes():
    z, y = simulate(4000, 40)
    z = 2 * z + np.sin(z)
    stream = GPCalibration(logits=True, exact=True).fit(z[:1000], y[:1000])
    assert not len(stream.fit_.posterior.deviations)
    stream.partial_fit(z[1000:2000], y[1000:2000])
    batch = GPCalibration(logits=True).fit(z[:2000], y[:2000])
    losses = [mean_loss(c.predict_proba(z[2000:]), y[2000:]) for c in (stream, batch)]
    assert losses[0] == pytest.approx(losses[1], rel=0.003)
