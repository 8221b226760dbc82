"""`fit_batches` with PyTorch models, and with real networks from the model hub."""

import warnings
from itertools import product
from pydoc_data.topics import topics

import numpy as np
import pytest

from gpcal import GPCalibration, TemperatureScaling, metrics

from support import data_folder, need_extra, simulate

need_extra("torch")
import torch
from torch.utils.data import DataLoader, TensorDataset


def pretrained(kind, name):
    need_extra("transformers")
    import transformers

    with warnings.catch_warnings(action="ignore"):
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        return tokenizer, getattr(transformers, kind).from_pretrained(name)


def test_the_model_runs_in_evaluation_mode_and_each_layer_gets_its_own_back():
    logits, labels = map(torch.tensor, simulate(200, 3))
    model = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.BatchNorm1d(3).double().eval())
    gradients = []
    model.register_forward_hook(lambda *_: gradients.append(torch.is_grad_enabled()))
    loader = DataLoader(TensorDataset(logits, labels), batch_size=64)
    fitted = TemperatureScaling(logits=True).fit_batches(loader, model)
    expected = TemperatureScaling(logits=True).fit(logits, labels).temperature_
    assert fitted.temperature_ == pytest.approx(expected, rel=1e-4)
    assert gradients == [False] * 4
    with pytest.raises(ValueError, match="must be a pair"):
        fitted.fit_batches([logits], model)
    assert [layer.training for layer in model.modules()] == [True, True, False]
    assert torch.is_grad_enabled()


@pytest.mark.parametrize("kind", [torch.float16, torch.bfloat16])
def test_tensors_may_have_half_precision_and_gradients(kind):
    logits, labels = simulate(120, 3)
    given = logits.reshape(30, 4, 3), labels.reshape(30, 4), np.linspace(0.5, 1, 30)
    X, y, weights = (torch.tensor(part, dtype=kind, requires_grad=True) for part in given)
    plain = [part.detach().double().numpy() for part in (X, y, weights)]
    for fit in (lambda c, *rows: c.fit(*rows), lambda c, *rows: c.fit_batches([rows[:2]])):
        first, second = (
            fit(TemperatureScaling(logits=True), *own) for own in ((X, y, weights), plain)
        )
        np.testing.assert_allclose(
            first.predict_proba(X), second.predict_proba(plain[0]), rtol=1e-5
        )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The classes .* are absent")
def test_a_token_classifier_with_padded_batches():
    tokenizer, model = pretrained("AutoModelForTokenClassification", "dslim/bert-base-NER")
    people, places = ["Curie", "Darwin", "Turing", "Noether"], ["Lima", "Jordan", "Reading", "Nice"]
    forms = ["{} left {}", "Last year the letters of {} were shown in {} again", "Ask {} about {}"]
    texts = [form.format(*names).split() for form, *names in product(forms, people, places)]
    tags = dict.fromkeys(people, "B-PER") | dict.fromkeys(places, "B-LOC")

    def collate(words):
        """A word's first token has its label."""
        batch = tokenizer(words, is_split_into_words=True, padding=True, return_tensors="pt")
        batch["labels"] = torch.full_like(batch["input_ids"], -100)
        for row, text in enumerate(words):
            for place, word in enumerate(text):
                label = model.config.label2id[tags.get(word, "O")]
                batch["labels"][row, batch.word_to_tokens(row, place).start] = label
        return batch

    loader = DataLoader(texts, batch_size=5, collate_fn=collate)
    fitted = GPCalibration(logits=True, ignore_index=-100).fit_batches(loader, model)
    batch = collate(texts)
    labels = batch.pop("labels")
    logits = model(**batch).logits
    whole = GPCalibration(logits=True, ignore_index=-100).fit(logits, labels)
    assert f"on {sum(map(len, texts))} rows" in fitted.summary()
    np.testing.assert_allclose(fitted.predict_proba(logits), whole.predict_proba(logits), atol=2e-3)
    assert fitted.score(logits, labels) > 0.9


@pytest.mark.slow
def test_next_token_logits_of_a_language_model():
    """The texts are pieces of Python's reference manual."""
    tokenizer, model = pretrained("AutoModelForCausalLM", "distilbert/distilgpt2")
    texts = sorted(" ".join(text.split()) for text in topics.values() if len(text) > 1000)
    tokens = tokenizer(texts[:48], truncation=True, max_length=49, return_tensors="pt")["input_ids"]
    batches = [{"input_ids": own, "labels": own} for own in tokens[::2].split(8)]
    fitted = GPCalibration(logits=True).fit_batches(batches, model, max_scores=2**24)
    assert "50257 classes on 1,152 rows" in fitted.summary()
    with torch.no_grad():
        logits, labels = model(tokens[1::4]).logits[:, :-1], tokens[1::4, 1:]
        before, after = (
            torch.nn.functional.nll_loss(logs.flatten(0, 1), labels.flatten())
            for logs in (logits.log_softmax(-1), fitted.to_torch()(logits))
        )
    assert after < before
    assert metrics.log_loss(labels, fitted.predict_proba(logits)) == pytest.approx(
        after.item(), rel=1e-4
    )


@pytest.mark.slow
def test_a_resnet_through_a_data_loader():
    need_extra("vision")
    import timm
    from torchvision.datasets import ImageFolder

    model = timm.create_model("resnet18.a1_in1k", pretrained=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    photos, synsets = (
        ImageFolder(data_folder() / "imagenet_photos", transform),
        timm.data.ImageNetInfo().label_names(),
    )
    photos.target_transform = lambda folder: synsets.index(photos.classes[folder])
    fitted = GPCalibration(logits=True).fit_batches(DataLoader(photos, batch_size=16), model)
    assert model.training
    images, labels = next(iter(DataLoader(photos, batch_size=48)))
    with torch.no_grad():
        logits = model.eval()(images)
        logs = torch.nn.Sequential(model, fitted.to_torch())(images)
    expected = GPCalibration(logits=True).fit(logits, labels).predict_proba(logits)
    np.testing.assert_allclose(logs.exp(), expected, atol=1e-3)
    assert np.mean(expected.argmax(axis=1) == labels.numpy()) > 0.6


@pytest.mark.slow
def test_pixels_of_real_images_count_as_clusters():
    """A small network marks each pixel of ink in MNIST with its digit."""
    with np.load(data_folder() / "mnist.npz") as data:
        images, digits = data["x_train"][:12_000, ::2, ::2], data["y_train"][:12_000, None, None]
    X = torch.tensor(images[:, None] / 255, dtype=torch.float32)
    masks = torch.tensor(np.where(images > 100, digits, 255)).long()
    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(n, 24, 5, padding=2 * d, dilation=d) for n, d in ((1, 1), (24, 2))]
    model = torch.nn.Sequential(
        *(m for own in layers for m in (own, torch.nn.ReLU())), torch.nn.Conv2d(24, 10, 1)
    )
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for x, y in list(zip(X[:2000].split(50), masks[:2000].split(50), strict=True)) * 8:
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(x), y, ignore_index=255).backward()
        optimiser.step()
    rows, is_ink = model(X).detach().movedim(1, -1), masks != 255
    new, truth = rows[8000:][is_ink[8000:]], masks[8000:][is_ink[8000:]]
    for n_images in (100, 1000):
        figures = np.zeros((2, 2))
        for start in range(2000, 8000, 1000):
            x, y, used = (own[start : start + n_images] for own in (rows, masks, is_ink))
            for own, data in zip(figures, [(x, y), (x[used], y[used])], strict=True):
                fit = GPCalibration(logits=True, ignore_index=255).fit(*data)
                width = -np.subtract(*fit.predict_interval(new[::500])).mean()
                own += metrics.log_loss(truth, fit.predict_proba(new)), width
        loss, width = figures[0] / figures[1]
        print(f"{n_images} images, as clusters / as rows: log-loss {loss:.3f}, width {width:.2f}")
        assert loss <= 1
    assert width > 1.5  # On 100 images, the fit on rows overfits, and is as wide.
