"""The networks of the two papers, and how Kängsepp's thesis trains its own."""

from dataclasses import dataclass, replace

IMAGENET_NETWORKS = {
    "alexnet": "alexnet",  # torchvision's; the others are timm's
    "vgg19": "vgg19.tv_in1k",
    "resnet50": "resnet50.tv_in1k",
    "resnet152": "resnet152.tv_in1k",
    "densenet121": "densenet121.tv_in1k",
    "densenet161": "densenet161.tv_in1k",
    "densenet201": "densenet201.tv_in1k",
    "inception-v4": "inception_v4.tf_in1k",
    "se-resnext50": "legacy_seresnext50_32x4d.in1k",
    "se-resnext101": "legacy_seresnext101_32x4d.in1k",
}


@dataclass(frozen=True)
class Recipe:
    """SGD with Nesterov momentum 0.9. `milestones` are the epochs at which the rate drops."""

    family: str
    depth: int
    epochs: int
    milestones: tuple[int, ...]
    batch_size: int = 128
    rate: float = 0.1
    drop: float = 0.1
    first_rate: float | None = None  # in the first epoch
    step_decay: float = 0.0  # divides the rate by 1 + step_decay·steps
    weight_decay: float = 1e-4
    padding: str | None = "constant"  # for random crops; None turns augmentation off
    per_pixel: bool = False  # normalise each pixel rather than each channel
    keeps_best: bool = False  # in validation accuracy, rather than the last
    patience: int | None = None  # epochs without a lower validation loss

    def lasting(self, epochs: int) -> "Recipe":
        """The same schedule, stretched or shrunk."""
        milestones = tuple(max(1, round(m * epochs / self.epochs)) for m in self.milestones)
        return replace(self, epochs=epochs, milestones=milestones)

    def rate_at(self, epoch: int, step: int) -> float:
        if epoch == 0 and self.first_rate is not None:
            return self.first_rate
        n_drops = sum(epoch >= milestone for milestone in self.milestones)
        return self.rate * self.drop**n_drops / (1 + self.step_decay * step)


# As the author's code has them. Keras's l2(1e-4) is a weight decay of 2e-4.
RECIPES = {
    "resnet110": Recipe("preact-resnet", 110, 200, (80, 150), weight_decay=2e-4, per_pixel=True),
    "resnet110-sd": Recipe("linear-resnet-sd", 110, 500, (250, 375), weight_decay=2e-4),
    "resnet152-sd": Recipe(
        "linear-resnet-sd", 152, 50, (30, 35), first_rate=0.04, weight_decay=2e-4, padding=None
    ),
    "densenet40": Recipe("densenet", 40, 300, (150, 225), batch_size=64, weight_decay=2e-4),
    "wide-resnet32": Recipe(
        "wide-resnet", 32, 200, (60, 120, 160), drop=0.2, weight_decay=0.0, padding="reflect"
    ),
    "resnet50-finetuned": Recipe(
        "imagenet-dense",
        50,
        250,
        (),
        batch_size=64,
        rate=1e-4,
        step_decay=1e-6,
        weight_decay=2e-4,
        patience=10,
    ),
}
# As the thesis's text has them. They serve only to resume the checkpoints of release 0.1.0, whose
# keys hold their repr: neither they nor the fields of Recipe may change.
TEXT_RECIPES = {
    "resnet110": Recipe("resnet", 110, 200, (100, 150), per_pixel=True),
    "resnet110-sd": Recipe("resnet-sd", 110, 500, (250, 375), keeps_best=True),
    "resnet152-sd": Recipe(
        "resnet-sd", 152, 50, (30, 35), first_rate=0.04, padding=None, keeps_best=True
    ),
    "densenet40": Recipe("densenet", 40, 300, (150, 225), batch_size=64, keeps_best=True),
    "wide-resnet32": Recipe(
        "wide-resnet", 32, 200, (60, 120, 160), drop=1 / 20, weight_decay=5e-4, padding="reflect"
    ),
    "resnet50-finetuned": Recipe(
        "imagenet", 50, 250, (), batch_size=64, rate=1e-4, step_decay=1e-6, patience=10
    ),
}


def recipe_for(name: str, n_classes: int) -> Recipe:
    if name not in RECIPES:
        raise ValueError(f"name must be one of {', '.join(RECIPES)}, not {name!r}.")
    if (name, n_classes) == ("resnet110-sd", 10):  # Only the script for CIFAR-10 has this decay.
        return replace(RECIPES[name], step_decay=1e-4)
    return RECIPES[name]
