"""How a file holds the large matrices of a fit: as rounded Cholesky factors, in text."""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gpcal._utils.types import Floats, Integers, Record
from gpcal.gp.features.effects import FeatureEffects
from gpcal.gp.posterior import Posterior

BUDGET = 24_500  # characters, up to ten classes; larger factors get one for each entry
STEPS = 2.0 ** np.arange(-32, 0)
HESSIAN_STEP = 2.0**-16
LARGEST_SIZE = 4096


@dataclass(frozen=True)
class PackedCholesky(Record):
    """The diagonal and then the entries below it, row by row, as compressed 64-bit numbers.

    With a `step` of 0 all are floats. Otherwise those below the diagonal are integers, in units of
    `step` times their row's diagonal entry.
    """

    size: int
    step: float
    data: str

    @classmethod
    def of(cls, cholesky: Floats, exact: bool) -> Self:
        """Pack exactly if that is asked for or short, and otherwise as finely as the
        budget allows.
        """
        size, below = len(cholesky), np.tril_indices(len(cholesky), -1)
        budget = BUDGET if len(below[0]) < 30_000 else len(below[0])
        for step in () if exact or len(below[0]) < BUDGET / 11 else STEPS:
            if len((rounded := cls.rounded(cholesky, step)).data) <= budget:
                return rounded
        return cls(size, 0.0, _to_text(cholesky.diagonal(), cholesky[below].view(np.int64)))

    @classmethod
    def rounded(cls, cholesky: Floats, step: float) -> Self:
        codes = _round(cholesky, step)[np.tril_indices(len(cholesky), -1)]
        unit = max(1, int(np.gcd.reduce(codes)))  # so that saving again changes nothing
        codes = codes // unit
        data = _to_text(cholesky.diagonal(), (codes << 1) ^ (codes >> 63))
        return cls(len(cholesky), float(step * unit), data)

    def unpack(self) -> Floats:
        if not 0 < self.size <= LARGEST_SIZE:
            raise ValueError(f"it declares a covariance of {self.size} parameters")
        numbers = _from_text(self.data, self.size * (self.size + 1) // 2)
        (diagonal, codes), below = np.split(numbers, [self.size]), np.tril_indices(self.size, -1)
        cholesky = np.diag(diagonal.view("<f8"))
        if self.step:
            units = self.step * cholesky.diagonal()[below[0]]
            cholesky[below] = ((codes >> 1) ^ -(codes & 1)) * units
        else:
            cholesky[below] = codes.view("<f8")
        return cholesky


def _round(cholesky: Floats, step: float) -> Integers:
    """Round L to L·(I + E), with no entry of E beyond half a step.

    Each row makes up for the errors of those above it. So the variance stays accurate in every
    direction, including those in which the data have made it tiny.
    """
    codes, error = np.zeros(cholesky.shape, np.int64), np.zeros_like(cholesky)
    for i, row in enumerate(cholesky / cholesky.diagonal()[:, None]):
        target = row[:i] + row[:i] @ error[:i, :i]
        codes[i, :i] = np.rint(target / step)
        error[i, :i] = codes[i, :i] * step - target
    return codes


def _to_text(diagonal: Floats, codes: Integers) -> str:
    """Bytes of equal significance go together, which compresses best."""
    numbers = np.append(diagonal.copy().view(np.int64), codes).astype("<i8")
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    planes = numbers.view(np.uint8).reshape(-1, 8).T.tobytes()
    return b64encode(packer.compress(planes) + packer.flush()).decode()


def _from_text(data: str, count: int) -> Integers:
    try:
        planes = zlib.decompressobj().decompress(b64decode(data), 8 * count)
    except zlib.error as error:
        raise ValueError(f"its covariance is unreadable: {error}") from None
    return np.frombuffer(planes, np.uint8).reshape(8, count).T.copy().view("<i8").ravel()


MOST_DRAWS, MOST_DRAWN_NUMBERS = 10**6, 2**27


def packed(posterior: Posterior, exact: bool) -> Posterior:
    cholesky: Any = PackedCholesky.of(posterior.cholesky, exact)
    return replace(posterior, cholesky=cholesky)


def unpacked(saved: Any, n_classes: int) -> Posterior:
    is_packed, layout = isinstance(saved.cholesky, PackedCholesky), saved.model.layout
    shape = (saved.cholesky.size,) * 2 if is_packed else saved.cholesky.shape
    if (
        layout.n_classes != n_classes
        or saved.mean.shape != (layout.size,)
        or shape not in ((layout.n_shared,) * 2, (layout.size,) * 2)
    ):
        raise ValueError(
            f"it declares {layout.n_classes} classes and {layout.size} parameters, which is not "
            "what it holds"
        )
    return replace(saved, cholesky=saved.cholesky.unpack()) if is_packed else saved


def with_packed_hessian(effects: FeatureEffects) -> FeatureEffects:
    """Pack the Hessian as the Cholesky factor of its sum with the identity, which
    always has one.
    """

    def pack(hessian: Floats) -> PackedCholesky:
        ridge = np.diag(1 + 1e-12 * hessian.diagonal())
        return PackedCholesky.rounded(np.linalg.cholesky(hessian + ridge), HESSIAN_STEP)

    return _with_hessian(effects, pack)


def with_unpacked_hessian(effects: FeatureEffects) -> FeatureEffects:
    def unpack(packed: PackedCholesky | Floats) -> Floats:
        if not isinstance(packed, PackedCholesky):
            return packed
        cholesky = packed.unpack()
        return cholesky @ cholesky.T - np.eye(packed.size)

    if len(effects.weights) != effects.model.size:
        raise ValueError(f"it declares {effects.model.size} weights, which is not what it holds")
    return _with_hessian(effects, unpack)


def _with_hessian(effects: FeatureEffects, convert: Callable[[Any], Any]) -> FeatureEffects:
    if (evidence := effects.evidence) is None:
        return effects
    loss = replace(evidence.loss, dense=convert(evidence.loss.dense))
    return replace(effects, evidence=replace(evidence, loss=loss))


def check_draws(n_draws: int, posterior: Posterior) -> None:
    most = min(MOST_DRAWS, MOST_DRAWN_NUMBERS // len(posterior.mean))
    if n_draws > most:
        raise ValueError(f"a file may ask for at most {most:,} draws, and n_draws is {n_draws:,}")
