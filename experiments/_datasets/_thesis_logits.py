"""The logits that Kängsepp published for the twelve rows of his thesis, and for LeNet-5."""

import pickle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from experiments._datasets import Part
from experiments._datasets._download import fetched

LOGITS_URL = "https://media.githubusercontent.com/media/markus93/NN_calibration/"
MIRROR_URL = "https://storage.googleapis.com/caltrain_data/"  # of Google Research's caltrain
LAST_COMMIT = "91f056361d65b972c9defd7193fe393f3018ebd5"
EARLIER_COMMIT = "5bb76132ebfdad9733871a99666eff5b4934d60a"  # before the largest files were removed


class Pickle(NamedTuple):
    name: str
    sha256: str
    commit: str = LAST_COMMIT

    @property
    def urls(self) -> tuple[str, str]:
        """The author's store comes first. It is often over its quota."""
        return f"{LOGITS_URL}{self.commit}/logits/{self.name}", MIRROR_URL + self.name


LOGITS = {
    "cifar10_resnet110": Pickle(
        "probs_resnet110_c10_logits.p",
        "507807023684f463ceea252f8760ece30643b64e5da89152f9950f7e98e9ea3e",
    ),
    "cifar100_resnet110": Pickle(
        "probs_resnet110_c100_logits.p",
        "e71843159b034e659ed6fb77ae852dce3fd3cc3ac63d3a6c9e25a400e25f8673",
    ),
    "cifar10_resnet110_sd": Pickle(
        "probs_resnet110_SD_c10_logits.p",
        "fcf918831f14e717d15ea9b6734e942568eb1b3ad018f3781feb8c4d785a8d86",
    ),
    "cifar100_resnet110_sd": Pickle(
        "probs_resnet110_SD_c100_logits.p",
        "d5180c857c34a13a9bc313e57c1e25ddbc9e94e07c198720df7b6ba9984c057e",
    ),
    "cifar10_densenet40": Pickle(
        "probs_densenet40_c10_logits.p",
        "4d23b6ba266f62fc3dddb702dc74b7d629f7a6615b9e304904cee93a6992c1d5",
    ),
    "cifar100_densenet40": Pickle(
        "probs_densenet40_c100_logits.p",
        "1af41c11e73417d4c9d30209863cbf025ea94057b520c45056e645ba2c27cd91",
    ),
    "cifar10_wide_resnet32": Pickle(
        "probs_resnet_wide32_c10_logits.p",
        "1d3732dbd8480ee8dc1e5ce7e1ae9a3d47afa26e96071c286ae4e26818bd330a",
    ),
    "cifar100_wide_resnet32": Pickle(
        "probs_resnet_wide32_c100_logits.p",
        "dfbc5525227cf89ab2f0c34d6b52f16a6f7a89bf1403b4a25078796d1ab8621c",
    ),
    "cifar10_lenet5": Pickle(
        "probs_lenet5_c10_logits.p",
        "02fafb7c9f39bd0a67088397fc3ebe9a8dab1c55c68c332cbdec366f1a2ea999",
    ),
    "cifar100_lenet5": Pickle(
        "probs_lenet5_c100_logits.p",
        "56092c244c07fc1277f0cfaa5119014f26f198e5ded2629d88afb86243a428a9",
    ),
    "svhn_resnet152_sd": Pickle(
        "probs_resnet152_SD_SVHN_logits.p",
        "07885c00646efcc1bc9b6f486806d8c50c3213a70f3cf7b58d658fc1b2c0ed35",
    ),
    "birds_resnet50": Pickle(
        "probs_resnet50_birds_logits.p",
        "5fc1bf55a59e95e4f65e213c9c2b58b82ad086f3aa95862dc7fc6fbfbbd92c3d",
        EARLIER_COMMIT,
    ),
    "imagenet_resnet152": Pickle(
        "probs_resnet152_imgnet_logits.p",
        "1bbc1a846b130e4e46635b4e5cde8ed27aa46a06371503ec145765d784384f2a",
        EARLIER_COMMIT,
    ),
    "imagenet_densenet161": Pickle(
        "probs_densenet161_imgnet_logits.p",
        "96ad026748693f0601ef340079709ed0a283abf47463e091890cd23418509638",
        EARLIER_COMMIT,
    ),
}
ARRAY_PARTS = {
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): lambda name, align, copy: np.dtype(name, bool(align), bool(copy)),
    ("numpy.core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
}


class ArrayUnpickler(pickle.Unpickler):
    """It builds NumPy arrays and plain containers, and runs nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in ARRAY_PARTS:
            raise ValueError(f"it holds {module}.{name}, which is no part of an array")
        return ARRAY_PARTS[module, name]


def load_logits(row: str, folder: Path) -> tuple[Part, Part]:
    """The validation and the test rows."""
    source = LOGITS[row]
    with (
        fetched(folder / source.name, *source.urls, sha256=source.sha256) as path,
        path.open("rb") as file,
    ):
        validation, test = (
            Part(np.asarray(logits), np.ravel(labels).astype(int))
            for logits, labels in ArrayUnpickler(file).load()
        )
    return validation, test
