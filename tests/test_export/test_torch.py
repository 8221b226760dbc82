"""`to_torch`."""

import io
import warnings

import numpy as np
import pytest
from scipy.special import softmax

from gpcal import CalibrationMonitor, GPCalibration, TemperatureScaling, cross_validate

from support import HARD_LOGITS, HARD_PROBABILITIES, need_extra, simulate, simulate_images

need_extra("torch")
import torch


def distorted(n_classes, n_rows=400):
    logits, labels = simulate(n_rows, n_classes)
    return 2 * logits + np.sin(2 * logits) + np.arange(n_classes) % 2, labels


def assert_agrees(fitted, scores):
    given = torch.tensor(scores, requires_grad=True)
    logs = fitted.to_torch()(given)
    assert logs.dtype == given.dtype
    np.testing.assert_allclose(logs.exp().detach(), fitted.predict_proba(scores), atol=1e-4)
    if logs.requires_grad:
        logs.exp().square().sum().backward()
        assert not given.grad.isnan().any()


@pytest.mark.parametrize("n_classes", [2, 4, 40])
def test_it_agrees_in_single_precision_on_extreme_logits(make, n_classes):
    logits, labels = distorted(n_classes)
    fitted = make(logits=True).fit(logits, labels)
    logits += 0.01 * simulate(400, n_classes, seed=1)[0]  # off the edges of equal-mass bins
    for scale in (1, 1e-6, 30, 1e4, 1e30):
        assert_agrees(fitted, (scale * logits[:50]).astype(np.float32))
    assert_agrees(fitted, HARD_LOGITS["masked"](logits, labels).astype(np.float32))
    assert_agrees(fitted, HARD_LOGITS["masked by the lowest float"](logits, labels))
    assert_agrees(fitted, logits.round())


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("case", HARD_PROBABILITIES)
@pytest.mark.parametrize("columns", [slice(None), 1])
def test_it_agrees_on_hard_probabilities(case, columns):
    logits, labels = simulate(200, 2 if columns == 1 else 3)
    hard = HARD_PROBABILITIES[case](logits, labels)[:, columns].astype(np.float32)
    for scores in (hard, softmax(logits, axis=1)[:, columns]):
        fitted = GPCalibration().fit(scores, labels)
        np.testing.assert_allclose(
            fitted.to_torch()(torch.tensor(hard)).exp(), fitted.predict_proba(hard), atol=1e-4
        )


def test_logarithms_stay_accurate_where_probabilities_underflow():
    fitted, scores = TemperatureScaling(logits=True).fit(*distorted(3)), [[0.0, -900.0, -5000.0]]
    expected = np.array(scores) / fitted.temperature_
    np.testing.assert_allclose(fitted.to_torch()(torch.tensor(scores)), expected, rtol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_gradients_match_finite_differences(n_classes):
    logits, labels = distorted(n_classes)
    module = GPCalibration(logits=True).fit(logits, labels).to_torch()
    assert torch.autograd.gradcheck(module, torch.tensor(logits[:6], requires_grad=True), atol=1e-4)


def test_it_follows_the_class_axis_the_shares_and_the_subgroups():
    logits, masks = simulate_images(60, 3)
    sites = np.array(["b", "a"])[np.arange(60) % 2]
    logits[::2, 0] += 4
    fitted = GPCalibration(logits=True, class_axis=1).fit(logits, masks, subgroups=sites)
    fitted = fitted.with_class_prior([0.7, 0.2, 0.1])
    module = fitted.to_torch()
    with pytest.raises(ValueError, match="had subgroups"):
        module(torch.tensor(logits))
    codes = torch.tensor([module.levels[0].index(site) for site in sites])
    logs = module(torch.tensor(logits), codes)
    np.testing.assert_allclose(logs, fitted.predict_log_proba(logits, sites), atol=1e-6)
    with pytest.raises(ValueError, match="have 12 classes, and the fit had 3"):
        module(torch.zeros(2, 12, 3))


@pytest.mark.parametrize("kind", [torch.float16, torch.bfloat16])
def test_autocast_and_casts_leave_it_in_single_precision(kind):
    logits, labels = distorted(4, 2000)
    fitted, scores = GPCalibration(logits=True).fit(logits, labels), torch.tensor(logits).to(kind)
    with torch.autocast("cpu", kind):
        logs = fitted.to_torch().to(kind)(scores)
    assert logs.dtype == torch.float32
    np.testing.assert_allclose(logs.exp(), fitted.predict_proba(scores), atol=1e-5)
    assert fitted.to_torch().to("meta")(scores.to("meta")).device.type == "meta"


def test_its_state_and_its_pickle_carry_the_fit():
    logits, labels = distorted(4)
    first, second = (
        GPCalibration(logits=True).fit(scale * logits, labels).to_torch() for scale in (1, 3)
    )
    scores, file = torch.tensor(logits, dtype=torch.float32), io.BytesIO()
    assert not torch.allclose(first(scores), second(scores))
    second.load_state_dict(first.state_dict())
    torch.save(second, file)
    file.seek(0)
    assert torch.equal(torch.load(file, weights_only=False)(scores), first(scores))


@pytest.mark.slow
def test_it_exports_and_compiles_as_one_graph():
    logits, masks = simulate_images(40, 3)
    fitted = GPCalibration(logits=True, class_axis=1).fit(logits, masks)
    module, scores = fitted.to_torch(), torch.tensor(logits.copy(), dtype=torch.float32)
    free = dict.fromkeys((0, 2, 3), torch.export.Dim.AUTO)
    with warnings.catch_warnings(action="ignore"):  # PyTorch's compiler uses its deprecated parts.
        exported = torch.export.export(
            module, (torch.randn(2, 3, 5, 7),), dynamic_shapes=[free]
        ).module()
        for own in (exported, torch.compile(module, fullgraph=True)):
            np.testing.assert_allclose(own(scores).exp(), fitted.predict_proba(logits), atol=1e-4)


@pytest.mark.parametrize("n_classes", [3, 40])
def test_blocks_of_rows_join_in_order(n_classes, monkeypatch):
    monkeypatch.setattr("gpcal._export.torch.BLOCK_ENTRIES", 700)
    logits, labels = distorted(n_classes)
    sites = np.arange(400) % 2
    fitted = GPCalibration(logits=True).fit(
        logits + 2 * np.outer(sites, np.arange(n_classes) == 0), labels, subgroups=sites
    )
    scores = torch.tensor(logits)
    scores[399, 1] = np.nan
    logs = fitted.to_torch()(scores, torch.tensor(sites))
    np.testing.assert_allclose(logs[:399], fitted.predict_log_proba(logits, sites)[:399], atol=1e-6)
    assert logs[399].isnan().all()
    assert fitted.to_torch()(scores[:0], torch.tensor(sites[:0])).shape == (0, n_classes)


def test_many_classes_agree_with_ties_masks_and_sure_rows_and_have_a_gradient():
    logits, labels = simulate(1500, 70)
    fitted = GPCalibration(logits=True).fit(np.sign(logits) * np.abs(logits) ** 1.3, labels)
    new = logits[:40].copy()
    new[0, :2], new[1], new[2, 5:], new[3, 0] = 9.0, 0.0, -np.inf, 200.0
    module = fitted.to_torch()
    for scores in (torch.tensor(new), torch.tensor(new).float()):
        np.testing.assert_allclose(module(scores).exp(), fitted.predict_proba(new), atol=2e-5)
    scores = torch.tensor(new[4:5], requires_grad=True)
    module(scores)[0, 0].backward()
    moved = fitted.predict_log_proba(new[4] + 1e-4 * np.vstack([np.eye(70), -np.eye(70)]))[:, 0]
    np.testing.assert_allclose(scores.grad[0], (moved[:70] - moved[70:]) / 2e-4, atol=5e-3)


def test_the_module_follows_its_input_to_another_device():
    logits, labels = simulate()
    sites = np.arange(len(labels)) % 2
    module = GPCalibration(logits=True).fit(logits, labels, subgroups=sites).to_torch()
    logs = module(torch.tensor(logits, device="meta"), torch.tensor(sites))
    assert (logs.device.type, logs.shape) == ("meta", logits.shape)


class OnGPU(torch.Tensor):
    """Like a GPU's tensor, it becomes an array only by way of `cpu`."""

    def numpy(self, *_, **__):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")

    def cpu(self):
        return self.as_subclass(torch.Tensor)

    __array__ = __iter__ = numpy


@pytest.mark.parametrize("time", [np.arange(300) // 10, 7.0])
def test_times_and_groups_may_be_on_a_gpu(time):
    logits, labels = simulate(300, 2)
    given = {"X": logits, "y": labels, "time": time, "groups": np.arange(300) // 2}
    on_gpu = {name: torch.tensor(value).as_subclass(OnGPU) for name, value in given.items()}
    fitted = GPCalibration(logits=True).fit(logits, labels)
    ours, theirs = (CalibrationMonitor(fitted).update(**own).history_ for own in (on_gpu, given))
    assert ours.equals(theirs)
    if np.ndim(time):
        losses = [
            cross_validate(own["X"], own["y"], ["platt"], logits=True, time=own["time"], n_splits=2)
            for own in (on_gpu, given)
        ]
        assert losses[0].table["log_loss"].equals(losses[1].table["log_loss"])
