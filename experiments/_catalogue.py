"""The experiments and their own options. It imports nothing heavy, so that --help is instant."""

import os
from argparse import ArgumentTypeError
from pathlib import Path
from typing import Any, NamedTuple

# The data set and the network of each row of the thesis's tables, and of a small one to try.
THESIS_ROWS = {
    "birds_resnet50": ("birds", "resnet50-finetuned"),
    "cifar10_resnet110": ("cifar10", "resnet110"),
    "cifar100_resnet110": ("cifar100", "resnet110"),
    "cifar10_resnet110_sd": ("cifar10", "resnet110-sd"),
    "cifar100_resnet110_sd": ("cifar100", "resnet110-sd"),
    "cifar10_densenet40": ("cifar10", "densenet40"),
    "cifar100_densenet40": ("cifar100", "densenet40"),
    "cifar10_wide_resnet32": ("cifar10", "wide-resnet32"),
    "cifar100_wide_resnet32": ("cifar100", "wide-resnet32"),
    "imagenet_resnet152": ("imagenet", "resnet152"),
    "imagenet_densenet161": ("imagenet", "densenet161"),
    "svhn_resnet152_sd": ("svhn", "resnet152-sd"),
    "cifar10_subset_resnet8": ("cifar10_subset", "resnet110"),
}


def default_data_dir() -> Path:
    return Path(os.environ.get("GPCAL_DATA") or "data")


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is no whole number of at least 1")
    return int(text)


def seed(text: str) -> int:
    return 0 if text == "0" else count(text)


def display_name(text: str) -> tuple[str, str]:
    name, sign, shown = text.partition("=")
    if not (name and sign and shown):
        raise ArgumentTypeError(f"{text!r} is not of the form NAME=SHOWN, such as gp=Ours")
    return name, shown


def _names(meaning: str) -> dict[str, Any]:
    return {"nargs": "+", "metavar": "NAME", "help": meaning}


def _sizes(default: str) -> dict[str, Any]:
    meaning = f"numbers of rows that calibrate (default: {default})"
    return {"calibration-size": {"type": count, "nargs": "+", "metavar": "N", "help": meaning}}


BENCHMARK_PARTS = ("scores", "features", "streams", "speed", "scaling")
SPEED_PARTS = (
    *("python", "streams", "labels", "baselines", "sql", "request", "metrics", "commands", "large"),
)
OWN = "all, or module:name of a class, of an estimator or of a function that returns one"
OPTIONS: dict[str, dict[str, Any]] = {
    "data": {"metavar": "FILE", "help": "a table of features and labels; or mnist or kitti"},
    "label": {"metavar": "COLUMN", "help": "the table's column of the true class"},
    "features": {"nargs": "+", "metavar": "COLUMN", "help": "to learn from (default: all others)"},
    "by": {"nargs": "+", "metavar": "COLUMN", "help": "to read as categories, even if numbers"},
    "group": {"metavar": "COLUMN", "help": "rows with the same value are never separated"},
    "encoding": {"help": "of a text file (default: detected)"},
    "sheet": {"help": "of a workbook"},
    "classifiers": _names(f"adaboost, xgboost, mondrian-forest, random-forest, mlp, {OWN}"),
    "methods": _names(f"calibrators, such as temperature or gp, {OWN}"),
    "seed": {"type": seed, "default": 0, "metavar": "N", "help": "of all that is random"},
    "n-splits": {"type": count, "metavar": "N", "help": "random splits or repetitions"},
    "calibration-size": {"type": count, "metavar": "N", "help": "rows that calibrate"},
    "scheduler": {"metavar": "ADDRESS", "help": "run the fits on this Dask cluster"},
    "budget": {
        "type": count,
        "metavar": "N",
        "help": "labels that each strategy spends (default: 4,000, or a quarter of the rows)",
    },
    "threshold": {
        "type": float,
        "help": "query above this uncertainty, as the paper does with 0.25, and not by the budget",
    },
    "strategies": _names(
        "random, entropy, default and paper, which run by default; margin, before-training, "
        "set-aside, informative, switching, or all"
    ),
    "images": {
        "type": Path,
        "metavar": "FOLDER",
        "help": "ImageNet photos in folders named by WordNet id (default: DIR/imagenet_photos)",
    },
    "train": {
        "nargs": "+",
        "choices": THESIS_ROWS,
        "metavar": "ROW",
        "help": f"make these rows' logits anew; from {', '.join(THESIS_ROWS)}",
    },
    "time-limit": {
        "type": float,
        "default": 30,
        "metavar": "SECONDS",
        "help": "for one method on one input (default: %(default)s)",
    },
    "parts": {
        "nargs": "+",
        "choices": SPEED_PARTS,
        "help": "what to measure (default: all)",
    },
    "postgresql": {"metavar": "ADDRESS", "help": "also time the SQL on this server"},
    "scores": {
        "type": Path,
        "metavar": "FILE",
        "help": "an .npz file of logits (default: DIR/scores/kangsepp_cifar10_resnet110.npz)",
    },
    "without-gpflow": {"action": "store_true", "help": "leave out gp-published, which is slow"},
    "device": {
        "choices": ("auto", "cpu"),
        "default": "auto",
        "help": "what to compare with the CPU (default: the GPU that each library finds)",
    },
    "mixed-precision": {"action": "store_true", "help": "run the networks in half precision"},
}
TABLE = "data label features by group encoding sheet"
SPLITS = "seed n-splits scheduler"
PROTOCOL = f"classifiers methods calibration-size without-gpflow {SPLITS}"
SCORE_FILES = {"classifiers": _names("files of scores, without .npz (default: all)")}


class Experiment(NamedTuple):
    purpose: str
    options: str = ""  # keys of OPTIONS
    changes: dict[str, dict[str, Any]] = {}  # noqa: RUF012  to those options; never modified
    setting_of: str | None = None  # the experiment that it runs, with its own name as the data


OWN_EXPERIMENT = Experiment("a function of your own, which gets a Run", PROTOCOL, SCORE_FILES)
EXPERIMENTS = {
    "cross-validation": Experiment(
        "train classifiers on your table, and compare every calibrator on random splits",
        f"{TABLE} {PROTOCOL}",
        {"data": {"required": True}},
    ),
    "mnist": Experiment("Wenger et al.: the same on MNIST", PROTOCOL, {}, "cross-validation"),
    "kitti": Experiment(
        "Wenger et al.: the same on binary KITTI", PROTOCOL, {}, "cross-validation"
    ),
    "active-learning": Experiment(
        "ways to query labels and to calibrate, at equal budgets, on KITTI or on your table",
        f"{TABLE} {PROTOCOL} budget threshold strategies",
        {
            "data": {"default": "kitti"},
            "classifiers": _names(f"mondrian-forest by default; any of cross-validation, {OWN}"),
        },
    ),
    "imagenet": Experiment(
        "Wenger et al.: pretrained networks on ImageNet",
        f"images mixed-precision {PROTOCOL}",
        {"classifiers": _names(f"such as resnet50, any timm name, {OWN}") | {"alias": "networks"}},
    ),
    "thesis": Experiment(
        "Kängsepp's tables and reliability diagrams",
        "train images mixed-precision classifiers methods without-gpflow seed scheduler",
        {"classifiers": _names("rows of the tables, as for --train (default: all)")},
    ),
    "latent": Experiment(
        "Wenger et al.: the latent function, for probabilities and logits",
        "scores seed calibration-size without-gpflow",
    ),
    "calibration-size": Experiment(
        "ECE and log-loss against the number of calibration rows",
        PROTOCOL,
        SCORE_FILES | _sizes("30 to 3,000"),
    ),
    "active-calibration": Experiment(
        "chosen against random calibration rows, on a folder of scores",
        f"classifiers calibration-size {SPLITS}",
        SCORE_FILES | _sizes("50 to 500"),
    ),
    "online": Experiment(
        "partial_fit against one batch fit, on a folder of scores",
        f"classifiers calibration-size {SPLITS}",
        SCORE_FILES,
    ),
    "mondrian-speed": Experiment("the Mondrian forest on MNIST, and against river's on KITTI"),
    "benchmark": Experiment(
        "quality, time and memory against the peers, on public scores or your own",
        "parts time-limit classifiers methods calibration-size without-gpflow seed n-splits",
        SCORE_FILES
        | _sizes("100, 1,000 and 5,000")
        | {"methods": _names(f"peers, our methods, {OWN}"), "parts": {"choices": BENCHMARK_PARTS}},
    ),
    "speed": Experiment(
        "time and memory of the default calibrator and the commands, against peers",
        "parts postgresql",
    ),
    "features": Experiment(
        "features by simulation: noise columns, coverage, and time beside mcgrad", "seed n-splits"
    ),
    "decisions": Experiment(
        "the monitor's false alarms and delays, and the promises of thresholds", SPLITS
    ),
    "audits": Experiment("estimates from a few labels, beside ppi_py", SPLITS),
    "real-rows": Experiment(
        "every promise on copies, visits, weights, ties, rare events and missing ranges", SPLITS
    ),
    "network-speed": Experiment("the memory of fit_batches, and the time of the torch module"),
    "gpflow-speed": Experiment("both engines against GPflow evaluated at every score"),
    "gpu-check": Experiment("each path that can use a GPU, against the CPU", "device"),
}
