"""Pretrained networks on ImageNet validation photos, and any logits cached from them."""

import re

from classifiers import make_classifier
from classifiers._cnn._recipes import IMAGENET_NETWORKS
from experiments._datasets._images import load_imagenet
from experiments._run import Run, ScoreFile
from experiments._wenger import compare_and_report

IN_THE_SLIDES = [name for name in IMAGENET_NETWORKS if name != "densenet161"]
SMALL_NETWORK = "resnet18.a1_in1k"


def main(run: Run) -> None:
    names = run.options["networks"] or ([SMALL_NETWORK] if run.quick else IN_THE_SLIDES)
    files = {}
    try:
        photos = load_imagenet(run.options["images"] or run.data_dir / "imagenet_photos")
    except (FileNotFoundError, ImportError) as error:
        run.not_run[", ".join(names)], names = str(error), []
    for name in names:
        known = name if name in IMAGENET_NETWORKS else f"timm/{name.removeprefix('timm/')}"
        network = make_classifier(known, mixed_precision=run.options["mixed_precision"])
        row = re.sub(r"[^\w.-]", "_", name.removeprefix("timm/"))
        try:
            files[row] = run.score(row, network, None, photos.sample(64) if run.quick else photos)
        except OSError as error:
            run.not_run[name] = str(error)
    for path in sorted(run.data_dir.glob("scores/imagenet_*.npz")):
        data, rows = ScoreFile.read(path), slice(60 if run.quick else None)
        files[path.stem] = ScoreFile(data.scores[rows], data.labels[rows], data.logits)
    if not files:
        raise FileNotFoundError(next(iter(run.not_run.values())))
    compare_and_report(run, "imagenet", files, 9000)
