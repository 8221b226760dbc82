"""The thesis's networks for 32 x 32 images. Depth counts weight layers, without projections."""

from typing import Any

from classifiers._cnn._torch import torch

nn, functional = torch.nn, torch.nn.functional

LAST_SURVIVAL = 0.5  # of stochastic depth; it falls linearly from 1
GROWTH = 12  # channels that each layer of a DenseNet adds
WIDENING = 10


def build(family: str, depth: int, n_classes: int) -> Any:
    step, rest = (3, 4) if family == "densenet" else (6, 2)
    n_blocks, remainder = divmod(depth - rest, step)
    if remainder or n_blocks < 1:
        raise ValueError(f"The depth of a {family} is {step}n + {rest}, so it cannot be {depth}.")
    if family == "densenet":
        layers, width = _densenet(n_blocks)
    elif family in ("wide-resnet", "preact-resnet"):
        layers, width = _wide_resnet(n_blocks, WIDENING if family == "wide-resnet" else 1)
    else:
        last_survival = 1.0 if family == "resnet" else LAST_SURVIVAL
        layers, width = _resnet(n_blocks, last_survival, rectifies=family != "linear-resnet-sd")
    return nn.Sequential(
        *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, n_classes)
    )


class ResidualBlock(torch.nn.Module):
    """He et al.'s block with a shortcut of no parameters, skipped in 1 − `survival` of batches."""

    rectifies = True  # the sum; pickles of release 0.1.0 lack the attribute

    def __init__(
        self, before: int, after: int, stride: int, survival: float, rectifies: bool
    ) -> None:
        super().__init__()
        self.rectifies = rectifies
        self.stride, self.new_channels, self.survival = stride, after - before, survival
        first, second = _conv(before, after, stride), _conv(after, after)
        self.branch = nn.Sequential(first, *_activation(after), second, nn.BatchNorm2d(after))

    def forward(self, x: Any) -> Any:
        shortcut = x
        if self.stride > 1:
            pooled = functional.avg_pool2d(x, 2, ceil_mode=True)
            shortcut = functional.pad(pooled, (0, 0, 0, 0, 0, self.new_channels))
        if self.training and torch.rand(()) >= self.survival:
            return shortcut
        total = shortcut + self.branch(x) * (1 if self.training else self.survival)
        return functional.relu(total) if self.rectifies else total


class WideBlock(torch.nn.Module):
    """Zagoruyko and Komodakis's block, which activates before it convolves."""

    def __init__(self, before: int, after: int, stride: int) -> None:
        super().__init__()
        self.activate = nn.Sequential(*_activation(before))
        first, second = _conv(before, after, stride), _conv(after, after)
        self.branch = nn.Sequential(first, *_activation(after), second)
        self.projection = _conv(before, after, stride, size=1) if before != after else None

    def forward(self, x: Any) -> Any:
        active = self.activate(x)
        return self.branch(active) + (x if self.projection is None else self.projection(active))


class DenseLayer(torch.nn.Module):
    def __init__(self, before: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(*_activation(before), _conv(before, GROWTH))

    def forward(self, x: Any) -> Any:
        return torch.cat([x, self.branch(x)], dim=1)


def _resnet(n_blocks: int, last_survival: float, rectifies: bool) -> tuple[list[Any], int]:
    blocks = [
        ResidualBlock(*shape, 1 - (1 - last_survival) * place / (3 * n_blocks), rectifies)
        for place, shape in enumerate(_block_shapes(n_blocks, 1), 1)
    ]
    return [_conv(3, 16), *_activation(16), *blocks], 64


def _wide_resnet(n_blocks: int, widening: int) -> tuple[list[Any], int]:
    blocks = [WideBlock(*shape) for shape in _block_shapes(n_blocks, widening)]
    return [_conv(3, 16), *blocks, *_activation(64 * widening)], 64 * widening


def _densenet(n_layers: int) -> tuple[list[Any], int]:
    width = 2 * GROWTH
    layers = [_conv(3, width)]
    for stage in range(3):
        if stage:
            layers += [*_activation(width), _conv(width, width, size=1), nn.AvgPool2d(2)]
        layers += [DenseLayer(width + GROWTH * i) for i in range(n_layers)]
        width += GROWTH * n_layers
    return [*layers, *_activation(width)], width


def _block_shapes(n_blocks: int, widening: int) -> list[tuple[int, int, int]]:
    """Channels in, channels out and stride, for three stages of `n_blocks`."""
    widths = [16, *(widening * width for width in (16, 32, 64) for _ in range(n_blocks))]
    strides = [2 if i in (n_blocks, 2 * n_blocks) else 1 for i in range(3 * n_blocks)]
    return list(zip(widths[:-1], widths[1:], strides, strict=True))


def _conv(before: int, after: int, stride: int = 1, size: int = 3) -> Any:
    layer = nn.Conv2d(before, after, size, stride, padding=size // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return layer


def _activation(channels: int) -> list[Any]:
    return [nn.BatchNorm2d(channels), nn.ReLU()]
