"""Downloading the public scores, from a local server that holds files in their makers' layouts."""

import gzip
import hashlib
import io
import shutil
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest

from experiments._datasets import (
    _download,
    _features,
    _public_scores,
    _public_tables,
    _thesis_logits,
)
from experiments._run import Run
from experiments._scores import ScoreFile, score_files

from support import data_folder


def serve(served, name, holds, content, *, as_published=False):
    """Put `content` at a source's address. Unless it is the published file, its checksum is new."""
    sources = _public_scores.sources()
    path = served / urlsplit(sources.loc[(name, holds), "url"]).path.lstrip("/")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    if not as_published:
        sources.loc[(name, holds), "sha256"] = hashlib.sha256(content).hexdigest()


def saved(save, *arrays, **named):
    save(file := io.BytesIO(), *arrays, **named)
    return file.getvalue()


def test_the_published_files_match_their_checksums_and_give_the_local_scores(
    served, serve_logits, tmp_path
):
    local = {
        name: ScoreFile.read(data_folder() / "scores" / f"{name}.npz")
        for name in ("cleanlab_imdb", "ferrer_sst2_gpt2", "kangsepp_cifar10_resnet110")
    }
    for name, kind, types in [
        ("cleanlab_imdb", "probabilities", ("float64", "uint16")),
        ("ferrer_sst2_gpt2", "logits", ("float32", "int64")),
    ]:
        for holds, array, dtype in zip((kind, "labels"), local[name][:2], types, strict=True):
            serve(served, name, holds, saved(np.save, array.astype(dtype)), as_published=True)
    serve_logits()

    files = score_files(Run.of(tmp_path / "data", tmp_path / "out"))
    assert list(files) == list(local)
    for name, path in files.items():
        np.testing.assert_equal(ScoreFile.read(path)[:3], local[name][:3])


@pytest.mark.parametrize("incomes", [[1, 0], [">50K", "<=50K"]])
def test_a_failed_download_costs_one_file_and_is_tried_again(incomes, served, tmp_path):
    columns = {f"score_{model}": [0.75, 0.5] for model in _public_scores.ADULT_MODELS}
    table = pd.DataFrame(columns | {"score_LR": [1, 0.25], "income-per-year": incomes})
    serve(served, "ji_adult", "both", table.to_csv().encode())
    archive = saved(np.savez, predictions=[[0.25, 0.75]], ground_truth=[1])
    serve(served, "netcal_cifar10_lenet5", "both", archive, as_published=True)

    run = Run.of(tmp_path / "data", tmp_path / "out")
    files = score_files(run)
    assert (len(files), len(run.output.not_run)) == (5, len(_public_scores.loaders()) - 5)
    assert "does not match the known hash" in run.output.not_run["netcal_cifar10_lenet5"]
    assert "404" in run.output.not_run["cleanlab_mnist"]
    np.testing.assert_equal(
        ScoreFile.read(files["ji_adult_lr"])[:3], ([[0, 1], [0.75, 0.25]], [1, 0], False)
    )

    shutil.rmtree(served / "disiji")  # What came is kept.
    serve(served, "netcal_cifar10_lenet5", "both", archive)
    files = score_files(Run.of(tmp_path / "data", tmp_path / "out"))
    assert len(files) == 6
    np.testing.assert_equal(
        ScoreFile.read(files["netcal_cifar10_lenet5"])[:3], ([[0.25, 0.75]], [1], False)
    )


def test_a_folder_with_scores_of_its_own_downloads_nothing(served, tmp_path):
    (folder := tmp_path / "data").mkdir()
    np.savez(folder / "mine.npz", scores=[[0.5, 0.5]], labels=[0], kind="probabilities")
    np.savez(folder / "mnist.npz", x_train=[0])
    run = Run.of(folder, tmp_path / "out")
    assert score_files(run) == {"mine": folder / "mine.npz"}
    assert not run.output.not_run


def test_no_download_at_all_is_an_error_with_both_remedies(served, tmp_path):
    with pytest.raises(
        FileNotFoundError, match=r"from http://127.*save it as .*A folder of your own"
    ):
        score_files(Run.of(tmp_path / "data", tmp_path / "out"))


def test_a_download_is_tried_again_at_once(served, tmp_path, monkeypatch):
    monkeypatch.setattr(_download, "RETRIES", 1)
    monkeypatch.setattr("time.sleep", lambda seconds: (served / "late").write_bytes(b"here"))
    with _download.fetched(tmp_path / "late", _thesis_logits.LOGITS_URL + "late") as path:
        assert path.read_bytes() == b"here"


def test_text_layouts_give_the_measured_rows(served, tmp_path):
    names = "kerrigan_cifar10_resnet110", "kundaje_cifar10_vgg_valid", "ji_compas_randomforest"
    wide, text, table = local = [
        ScoreFile.read(data_folder() / "more_scores" / f"{n}.npz") for n in names
    ]
    columns = np.column_stack([wide.labels, np.zeros((10_000, 10)), wide.scores])
    frame = pd.DataFrame({"score_RandomForest": table.scores[:, 1], "two_year_recid": table.labels})
    for name, holds, content in [
        (names[0], "both", saved(np.savetxt, columns, delimiter=",", fmt="%.9g")),
        (
            names[1],
            "probabilities",
            gzip.compress(saved(np.savetxt, text.scores, delimiter="\t"), 1),
        ),
        (names[1], "labels", gzip.compress(saved(np.savetxt, text.labels, fmt="%d"))),
        ("ji_compas", "both", frame.to_csv().encode()),
    ]:
        serve(served, name, holds, content)
    run = Run.of(tmp_path / "data", tmp_path / "out")
    files = score_files(run, names)
    for path, expected in zip(files.values(), local, strict=True):
        np.testing.assert_allclose(ScoreFile.read(path).scores, expected.scores, atol=1e-7)
        np.testing.assert_array_equal(ScoreFile.read(path).labels, expected.labels)


def test_the_public_tables_are_built_from_their_makers_layouts(served, tmp_path):
    patients = pd.DataFrame(1, range(3), _public_tables.CLINICAL_COLUMNS.split())
    patients = patients.assign(
        surv6m=[0.1, 0.2, 0.3], prg6m=[0.5, None, 0.7], **{"d.time": [182, 9, 183]}
    )
    houses = pd.DataFrame(
        {"MedInc": [3], "Longitude": [4], "timestamp": ["2021-06-01"], "y_pred_proba": [0.2]}
    )
    sources, contents = _public_tables.sources(), {}
    for name, table in {
        _public_tables.SUPPORT: patients,
        _public_tables.HOUSING.format("reference"): houses.assign(clf_target=0),
        _public_tables.HOUSING.format("analysis"): houses,
        _public_tables.HOUSING.format("analysis_gt"): pd.DataFrame({"clf_target": [1]}),
    }.items():
        path = served / urlsplit(sources.loc[name, "url"]).path.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        table.to_csv(path, index=False)
        contents[name] = path.read_bytes()
    with pytest.raises(FileNotFoundError, match="does not match the known hash"):
        _public_tables.with_features(tmp_path)
    sources["sha256"] = [hashlib.sha256(contents[name]).hexdigest() for name in sources.index]
    tables = _public_tables.with_features(tmp_path)
    assert tables["clinical_two_opinions"].to_numpy().tolist() == [[0.1, 0, 0.5], [0.3, 1, 0.7]]
    assert tables["housing_california"].to_numpy().tolist() == [[0.2, 1, 3, 4]]
    assert _public_tables.with_times(tmp_path)["housing_california"]["label"].tolist() == [0, 1]


def test_every_address_is_pinned_and_every_file_has_its_checksum():
    listed = pd.read_csv(data_folder() / "downloads.csv").set_index("url")["sha256"]
    for sources in (_public_scores.sources(), _public_tables.sources()):
        assert sources["url"].str.contains("/[0-9a-f]{40}/").all()
        assert sources["sha256"].tolist() == listed[sources["url"]].tolist()
    assert listed[_features.KITTI_URL] == _download.CHECKSUMS["kitti/kitti_data.zip"]


@pytest.mark.parametrize("first", [None, b"This repository is over its data quota."])
def test_the_mirror_is_tried_next_and_held_to_the_same_checksum(
    first, served, serve_logits, tmp_path
):
    name = _thesis_logits.LOGITS["cifar10_resnet110"].name
    if first:
        serve_logits(content=first)
    (served / "mirror").mkdir()
    (served / "mirror" / name).write_bytes(b"something else")
    with pytest.raises(FileNotFoundError, match=f"mirror/{name} .*known hash.*save it as .*{name}"):
        _thesis_logits.load_logits("cifar10_resnet110", tmp_path)
    shutil.copy(data_folder() / name, served / "mirror")
    assert len(_thesis_logits.load_logits("cifar10_resnet110", tmp_path)[1].y) == 10_000
