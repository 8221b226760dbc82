"""The experiments and their own options. It imports nothing heavy, so that --help is instant."""

from pathlib import Path
from typing import Any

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
OPTIONS: dict[str, dict[str, Any]] = {
    "images": {
        "type": Path,
        "metavar": "FOLDER",
        "help": "ImageNet photos in folders named by WordNet id (default: DIR/imagenet_photos)",
    },
    "networks": {
        "nargs": "+",
        "metavar": "NAME",
        "help": "such as resnet50, or any timm name (default: the nine of the slides)",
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
        "choices": ("python", "metrics", "commands"),
        "help": "what to measure (default: all)",
    },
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
EXPERIMENTS: dict[str, tuple[str, list[str]]] = {
    "mnist": ("Wenger et al.: five classifiers on MNIST", []),
    "kitti": ("Wenger et al.: five classifiers on binary KITTI", []),
    "imagenet": (
        "Wenger et al.: pretrained networks on ImageNet",
        ["images", "networks", "mixed-precision"],
    ),
    "thesis": (
        "Kängsepp's tables and reliability diagrams",
        ["train", "images", "mixed-precision"],
    ),
    "latent": ("Wenger et al.: the latent function, for probabilities and logits", ["scores"]),
    "calibration-size": (
        "ECE and log-loss against the number of calibration rows",
        ["without-gpflow"],
    ),
    "active-learning": ("Wenger et al.: a Mondrian forest queries labels from a KITTI stream", []),
    "active-calibration": ("chosen against random calibration rows, on a folder of scores", []),
    "online": ("partial_fit against one batch fit, on a folder of scores", []),
    "mondrian-speed": ("the Mondrian forest on MNIST, and against river's on KITTI", []),
    "benchmark": (
        "quality, time and memory against the peers, on public scores or your own",
        ["time-limit"],
    ),
    "speed": (
        "time and memory of the default calibrator and the commands, against peers",
        ["parts"],
    ),
    "features": ("features by simulation: noise columns, coverage, and time beside mcgrad", []),
    "decisions": ("the monitor's false alarms and delays, and the promises of thresholds", []),
    "network-speed": ("the memory of fit_batches, and the time of the torch module", []),
    "gpflow-speed": ("both engines against GPflow evaluated at every score", []),
    "gpu-check": ("each path that can use a GPU, against the CPU", ["device"]),
}
