"""Pretrained and trained networks."""

import pickle
import shutil
from importlib.util import find_spec

import numpy as np
import pytest
from PIL import Image

from support import assert_valid, data_folder, need_extra, run_python

need_extra("vision")

from classifiers import PretrainedCNN, TrainedCNN, imagenet_folder, make_classifier
from classifiers._cnn._architectures import ResidualBlock, build
from classifiers._cnn._preprocessing import for_small_images
from classifiers._cnn._recipes import RECIPES, TEXT_RECIPES, recipe_for
from classifiers._cnn._torch import timm, torch
from classifiers._cnn._training import Training
from experiments._datasets._images import load_division
from gpcal import GPCalibration, cross_validate

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*use of fork:DeprecationWarning",
    "ignore:CUDA initialization:UserWarning",  # PyTorch's, if TensorFlow looked for a GPU first
)
SMALL = "resnet18.a1_in1k"
RNG = np.random.default_rng(0)
IMAGES, LABELS = RNG.integers(256, size=(24, 16, 16, 3), dtype=np.uint8), np.arange(24) % 3


@pytest.fixture(scope="module")
def photos():
    return imagenet_folder(data_folder() / "imagenet_photos")


@pytest.fixture(scope="module")
def network(photos):
    return make_classifier(f"timm/{SMALL}", batch_size=16, n_workers=2).fit()


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


def test_real_weights_recognise_real_photos(network, photos):
    paths, labels = photos
    assert labels[0] == 8  # n01514859, a hen, though its folder comes first
    assert network.score(paths, labels) > 0.6


def test_grey_and_cmyk_photos_work_and_a_corrupt_one_is_named(network, photos, tmp_path):
    with Image.open(photos[0][0]) as photo:
        photo.convert("CMYK").save(tmp_path / "cmyk.jpg", quality=95)
        photo.convert("L").save(tmp_path / "grey.png")
        Image.fromarray(np.asarray(photo.convert("L")) * np.uint16(257)).save(tmp_path / "16.png")
    paths = [photos[0][0], *(tmp_path / name for name in ("cmyk.jpg", "grey.png", "16.png"))]
    logits = network.predict_logits(paths)
    assert np.corrcoef(logits)[0, 1] > 0.99
    np.testing.assert_allclose(logits[2], logits[3], atol=1e-4)
    (tmp_path / "cut.jpg").write_bytes(photos[0][0].read_bytes()[:2000])
    with pytest.raises(ValueError, match=r"^\S*cut.jpg cannot be read"):
        network.predict([*paths, tmp_path / "cut.jpg"])


def test_local_weights_and_mixed_precision(network, photos, tmp_path):
    torch.save(network.module_.state_dict(), tmp_path / "w.pt")
    paths, local = photos[0][:2], PretrainedCNN(SMALL, weights=tmp_path / "w.pt")
    expected = network.predict_logits(paths)
    np.testing.assert_allclose(local.predict_logits(paths), expected, atol=1e-3)
    assert (
        0 < abs(local.set_params(mixed_precision=True).predict_logits(paths) - expected).max() < 1
    )
    with pytest.raises(ValueError, match="holds no weights of resnet34"):
        PretrainedCNN("resnet34", weights=tmp_path / "w.pt").fit()


def test_a_folder_that_is_no_wordnet_id_is_refused(photos, tmp_path):
    shutil.copytree(photos[0][0].parent, tmp_path / "hens")
    with pytest.raises(ValueError, match=r"hens.* WordNet id"):
        imagenet_folder(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "millions", "pixels"),
    [
        ("alexnet", 61.1, 224),
        ("vgg19", 143.7, 224),
        ("resnet50", 25.6, 224),
        ("resnet152", 60.2, 224),
        ("densenet121", 8.0, 224),
        ("densenet161", 28.7, 224),
        ("densenet201", 20.0, 224),
        ("inception-v4", 42.7, 299),
        ("se-resnext50", 27.6, 224),
        ("se-resnext101", 49.0, 224),
    ],
)
def test_every_imagenet_architecture_runs(name, millions, pixels):
    model = make_classifier(name, weights=None)
    assert_valid(model.predict_proba(IMAGES[:1]), (1, 1000))
    assert round(count(model.module_) / 1e6, 1) == millions
    assert model.transform_(Image.fromarray(IMAGES[0])).shape == (3, pixels, pixels)


@pytest.mark.parametrize(
    ("name", "depth", "parameters"),
    [  # 97,216 for each further block in all three stages of a ResNet
        ("resnet110", 110, 1_727_962 + 16 * 32 + 32 * 64),  # with two projections
        ("resnet110-sd", 110, 1_727_962),
        ("resnet152-sd", 152, 1_727_962 + 7 * 97_216),
        ("densenet40", 40, 1_059_298),
        ("wide-resnet32", 32, 46_160_474),
    ],
)
def test_depths_and_parameter_counts(name, depth, parameters):
    module = build(RECIPES[name].family, RECIPES[name].depth, 10)
    layers = [n for n, p in module.named_parameters() if p.ndim > 1 and "projection" not in n]
    assert (len(layers), count(module)) == (depth, parameters)
    logits = module(torch.rand(2, 3, 32, 32))
    assert logits.shape == (2, 10)
    assert logits.isfinite().all()


@pytest.mark.parametrize(("family", "floor"), [("resnet-sd", 0), ("linear-resnet-sd", -np.inf)])
def test_stochastic_depth(family, floor):
    blocks = [layer for layer in build(family, 14, 10) if isinstance(layer, ResidualBlock)]
    assert [block.survival for block in blocks] == pytest.approx(1 - np.arange(1, 7) / 12)
    torch.manual_seed(0)
    x = torch.rand(2, 64, 2, 2)
    assert np.mean([blocks[-1](x) is x for _ in range(400)]) == pytest.approx(0.5, abs=0.08)
    last = blocks[-1].eval()
    assert torch.equal(last(x), (x + last.branch(x) / 2).clamp(min=floor))


def test_a_list_of_a_networks_outputs_can_be_calibrated():
    logits = torch.tensor(RNG.normal(size=(24, 3)), requires_grad=True)
    calibrator = GPCalibration(logits=True).fit(list(logits), list(torch.tensor(LABELS)))
    np.testing.assert_array_equal(calibrator.predict(list(logits)), calibrator.predict(logits))


def test_schedules():
    def rates(recipe, *epochs):
        return pytest.approx([recipe.rate_at(epoch, 0) for epoch in epochs])

    assert rates(RECIPES["resnet110"], 79, 80, 150) == [0.1, 0.01, 0.001]
    assert rates(RECIPES["wide-resnet32"], 59, 60, 120, 160) == [0.1, 0.02, 0.004, 0.0008]
    assert [recipe_for("resnet110-sd", k).rate_at(0, 10_000) for k in (10, 100)] == [0.05, 0.1]
    assert rates(RECIPES["resnet152-sd"], 0, 1, 30, 35) == [0.04, 0.1, 0.01, 0.001]
    assert rates(RECIPES["densenet40"].lasting(20), 9, 10, 15) == [0.1, 0.01, 0.001]


@pytest.mark.parametrize(("name", "axes"), [("resnet110", (0,)), ("densenet40", (0, 1, 2))])
def test_normalisation_and_augmentation(name, axes):
    augment, plain = for_small_images(IMAGES, RECIPES[name])
    expected = ((IMAGES - IMAGES.mean(axes)) / IMAGES.std(axes))[0]
    np.testing.assert_allclose(plain(IMAGES[0]).permute(1, 2, 0), expected, atol=1e-4)
    padded = np.pad(expected, [(4, 4), (4, 4), (0, 0)])
    crops = np.array([padded[i : i + 16, j : j + 16] for i in range(9) for j in range(9)])
    crops = np.concatenate([crops, crops[:, :, ::-1]]).transpose(0, 3, 1, 2)
    torch.manual_seed(0)
    misses = np.array([abs(crops - augment(IMAGES[0]).numpy()).max((1, 2, 3)) for _ in range(40)])
    assert misses.min(axis=1).max() < 1e-4
    assert 10 < (misses.argmin(axis=1) < 81).sum() < 30


@pytest.mark.parametrize("recipes", [RECIPES, TEXT_RECIPES], ids=["last epoch", "best epoch"])
def test_training_resumes_exactly(recipes, tmp_path, monkeypatch):
    monkeypatch.setitem(RECIPES, "resnet110-sd", recipe := recipes["resnet110-sd"])

    def train(labels=LABELS, **options):
        model = TrainedCNN("resnet110-sd", depth=8, epochs=4, batch_size=8, n_workers=0, **options)
        return model.fit(IMAGES, labels, validation=(IMAGES[:12], LABELS[:12]))

    def save_and_stop(self, path, save=Training.save):
        save(self, path)
        stops.append(len(self.history))
        if len(self.history) == 2:
            raise KeyboardInterrupt

    stops, state = [], torch.get_rng_state()
    monkeypatch.setattr(Training, "save", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        train(checkpoint=tmp_path / "run.pt")
    resumed, straight = train(checkpoint=tmp_path / "run.pt"), train()
    assert stops == [1, 2, 3, 4]
    assert torch.equal(state, torch.get_rng_state())
    np.testing.assert_array_equal(resumed.predict_logits(IMAGES), straight.predict_logits(IMAGES))
    best = min(resumed.history_, key=lambda epoch: epoch["validation_error"])
    kept = best if recipe.keeps_best else resumed.history_[-1]
    losses = -np.log(resumed.predict_proba(IMAGES[:12])[np.arange(12), LABELS[:12]])
    assert losses.mean() == pytest.approx(kept["validation_loss"], rel=1e-4)
    with pytest.raises(ValueError, match="other data or settings"):
        train(LABELS[::-1], checkpoint=tmp_path / "run.pt")


def test_fine_tuning_starts_from_the_given_weights(photos, tmp_path):
    torch.save(start := timm.create_model("resnet18").state_dict(), tmp_path / "w.pt")
    model = TrainedCNN("resnet50-finetuned", depth=18, epochs=1, weights=tmp_path / "w.pt")
    assert_valid(model.fit(photos[0][:4], [*"abab"]).predict_proba(photos[0][:2]), (2, 2))
    assert 0 < (model.module_.conv1.weight.cpu() - start["conv1.weight"]).abs().max() < 0.01
    assert count(model.module_.fc) == 513 * 1024 + 1025 * 2


@pytest.mark.slow
def test_resnet110_learns_from_its_first_steps():
    rows = load_division("cifar10_subset", data_folder()).train.sample(192)
    model = TrainedCNN(epochs=1, batch_size=32, n_workers=0).fit(*rows)
    assert model.history_[0]["rate"] == 0.1
    assert model.history_[0]["loss"] < 1.2 * np.log(10)


@pytest.mark.slow
def test_a_small_resnet_learns_cifar_and_is_calibrated():
    data = load_division("cifar10_subset", data_folder())
    model = TrainedCNN(depth=8, epochs=3, batch_size=32, n_workers=0).fit(*data.train.sample(2000))
    logits = model.predict_logits(data.test.X)
    means = cross_validate(logits, data.test.y, ["none", "gp"], logits=True).table.groupby("method")
    assert means["error"].mean()["none"] < 0.75
    assert means["log_loss"].mean().idxmin() == "gp"


STEPS = {
    "gpflow": "import gpcal; gpcal.GPCalibration.published(max_iter=2).fit([.2, .7], [0, 1])",
    "tensorflow": "import tensorflow",
    "cnn": "import classifiers; classifiers.TrainedCNN(depth=8, epochs=1, batch_size=4)"
    ".fit(numpy.zeros((8, 8, 8, 3), 'uint8'), [0, 1] * 4)",
}


@pytest.mark.slow
@pytest.mark.skipif(find_spec("gpflow") is None, reason="needs the gpflow extra")
@pytest.mark.parametrize("order", ["gpflow cnn", "cnn gpflow", "tensorflow cnn"])
def test_gpflow_and_a_network_share_a_process(order):
    code = "\n".join(["import numpy", *(STEPS[step] for step in order.split()), "print('alive')"])
    assert run_python("-c", code).stdout == "alive\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "guard", "n_workers"),
    [("forkserver", "True", None), ("spawn", "__name__ == '__main__'", 1)],
)
def test_only_workers_that_were_asked_for_need_a_main_guard(method, guard, n_workers, tmp_path):
    (tmp_path / "script.py").write_text(
        f"""import multiprocessing, numpy, classifiers
if {guard}:
    multiprocessing.set_start_method({method!r})
    model = classifiers.TrainedCNN(depth=8, epochs=1, batch_size=4, n_workers={n_workers})
    print(len(model.fit(numpy.zeros((12, 8, 8, 3), "uint8"), [0, 1] * 6).history_))"""
    )
    assert run_python(str(tmp_path / "script.py")).stdout == "1\n"


def test_a_pickle_from_a_device_that_is_missing_opens_on_the_cpu():
    model = TrainedCNN(depth=8, epochs=1, n_workers=0, device="cpu").fit(IMAGES, LABELS)
    model.device_ = "cuda:99"
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded.device_ == "cpu"
    np.testing.assert_array_equal(loaded.predict_logits(IMAGES), model.predict_logits(IMAGES))


def test_a_full_gpu_gets_a_remedy():
    def fill(*_):
        raise torch.cuda.OutOfMemoryError("CUDA out of memory.")

    model = PretrainedCNN("resnet18", weights=None).fit()
    model.module_.register_forward_pre_hook(fill)
    with pytest.raises(torch.cuda.OutOfMemoryError, match="Lower batch_size"):
        model.predict(IMAGES[:1])


@pytest.mark.parametrize(
    ("device", "version", "expected"),
    [("mps", "2.7.1", False), ("mps", "2.10.0", True), ("cuda", "2.6.0+cu124", True)],
)
def test_apples_gpus_scale_gradients_only_from_pytorch_2_8(device, version, expected, monkeypatch):
    from classifiers._cnn._torch import can_scale_gradients

    monkeypatch.setattr(torch, "__version__", version)
    assert can_scale_gradients(torch.device(device)) == expected
