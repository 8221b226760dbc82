"""The posterior's Cholesky factor L as a short text, since it is most of a saved file."""

import zlib
from base64 import b64decode, b64encode
from dataclasses import dataclass
from typing import Self

import numpy as np

from gpcal._utils.records import Record
from gpcal._utils.types import Floats, Integers

BUDGET = 24_500  # characters, up to ten classes; larger factors get one for each entry
STEPS = 2.0 ** np.arange(-32, 0)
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
        """Exactly if that is asked for or short, and otherwise as finely as the budget allows."""
        size, below = len(cholesky), np.tril_indices(len(cholesky), -1)
        budget = BUDGET if len(below[0]) < 30_000 else len(below[0])
        for step in () if exact or len(below[0]) < BUDGET / 11 else STEPS:
            codes = _round(cholesky, step)[below]
            unit = max(1, int(np.gcd.reduce(codes)))  # so that saving again changes nothing
            codes = codes // unit
            data = _to_text(cholesky.diagonal(), (codes << 1) ^ (codes >> 63))
            if len(data) <= budget:
                return cls(size, float(step * unit), data)
        return cls(size, 0.0, _to_text(cholesky.diagonal(), cholesky[below].view(np.int64)))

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
