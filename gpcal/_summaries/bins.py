"""Any number of rows of two classes, as the weight of each label in narrow bins of their log-odds.

A bin's key is the leading bits of the log-odds in single precision. Bits are dropped only until few
enough bins are in use, so the bins suit any scale, and do not depend on how the rows were divided.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from gpcal._data.dataset import Census
from gpcal._numerics.blocks import row_blocks
from gpcal._numerics.repeats import Tally
from gpcal._utils.types import Array, Floats, Integers

MOST_BINS = 2**16
FITTED_BINS = 2**14  # A fit gains nothing from more.
DENSE_KEYS = 2**21  # the widest range of keys that is counted in a plain array
CERTAIN = 1e30  # the log-odds of a probability of 1
SAME = 1e-9  # the share by which summing may move the mean of equal log-odds


class Lines(NamedTuple):
    """A table of counts, with a line for each label that occurs in a bin."""

    scores: Floats
    labels: Integers
    weights: Floats
    census: Census


@dataclass(frozen=True)
class ScoreBins:
    logits: bool
    shift: int  # the number of bits that the keys have lost
    n_rows: int
    keys: Array  # (B,)
    sums: Floats  # (B,) of the weighted log-odds
    totals: Floats  # (B, 2) the weight of each label
    squares: Floats  # (B, 2) the sums of the squared weights
    examples: Floats  # (B, columns) the scores of one row

    @classmethod
    def of(
        cls, scores: Floats, logits: bool, labels: Array, weights: Floats | None, shift: int = 0
    ) -> Self:
        """Bin checked scores of one or two columns, whose `labels` are 0 or 1.

        The `shift` of any other part of the rows saves time, and does not change the merged bins.
        """
        if weights is not None:
            scores, labels, weights = (column[weights > 0] for column in (scores, labels, weights))
        log_odds = _log_odds(scores, logits)
        keys, places = _numbered(_keys(log_odds, shift))
        cells, size = 2 * places + labels, 2 * len(keys)
        totals = squares = np.bincount(cells, weights, size).reshape(-1, 2)
        if weights is not None:
            squares = np.bincount(cells, weights**2, size).reshape(-1, 2)
            log_odds *= weights
        used = np.flatnonzero(totals[:, 0] + totals[:, 1])
        sums = np.bincount(places, log_odds, len(keys))[used].astype(float)
        examples = scores[_one_of_each(places, len(keys))[used]]
        weighed = totals[used].astype(float), squares[used].astype(float)
        return cls(logits, shift, len(scores), keys[used], sums, *weighed, examples).at_most()

    @classmethod
    def start(cls, examples: Floats, logits: bool) -> Self:
        """Return empty bins for many rows, of which these `examples` are some.

        Their keys have lost as many bits as the examples alone would cost them.
        """
        labels = np.zeros(len(examples), int)
        shift = cls.of(examples, logits, labels, None).shift
        return cls.of(examples[:0], logits, labels[:0], None, shift)

    def merged(self, other: Self) -> Self:
        shift = max(self.shift, other.shift)
        keys = [_coarser(bins.keys, shift - bins.shift) for bins in (self, other)]
        columns = (
            np.concatenate([getattr(self, name), getattr(other, name)])
            for name in ("sums", "totals", "squares", "examples")
        )
        n_rows = self.n_rows + other.n_rows
        both = type(self)(self.logits, shift, n_rows, np.concatenate(keys), *columns)
        return both.with_equal_keys_joined().at_most()

    def at_most(self, n_bins: int = MOST_BINS) -> Self:
        """Join neighbouring bins until no more than this many are left."""
        if len(self.keys) <= n_bins:
            return self
        magnitudes = [np.sort(self.keys[self.keys & 1 == sign] >> 1) for sign in (0, 1)]
        bits = next(
            bits
            for bits in range(1, 32)
            if sum(1 + np.count_nonzero(np.diff(part >> bits)) for part in magnitudes) <= n_bins
        )
        coarser = replace(self, shift=self.shift + bits, keys=_coarser(self.keys, bits))
        return coarser.with_equal_keys_joined()

    def lines(self, n_bins: int = MOST_BINS) -> Lines:
        """Both labels of a bin get its mean score, in the form in which the scores came."""
        coarse = self.at_most(n_bins)
        bins, labels = np.nonzero(coarse.totals)
        census = Census(self.n_rows, self._design_effect())
        return Lines(coarse.scores()[bins], labels, coarse.totals[bins, labels], census)

    def _means(self) -> Floats:
        return self.sums / self.totals.sum(axis=1)

    def scores(self) -> Floats:
        """A bin of equal scores keeps them exactly, since they may lie on an edge of the ECE."""
        means, examples = self._means(), self.examples
        both = np.column_stack([-means, means])
        if examples.shape[1] == 1:
            scores = both[:, 1:] if self.logits else expit(both[:, 1:])
        else:
            scores = both / 2 if self.logits else expit(both)
        are_equal = np.isclose(_log_odds(examples, self.logits), means, rtol=SAME, atol=0)
        return np.where(are_equal[:, None], examples, scores.astype(examples.dtype))

    def _design_effect(self) -> float:
        """Copies and unequal weights show as noise in the bins' rates."""
        means, unit = self._means(), self.totals.sum() / self.n_rows
        top, bins = (means > 0).astype(int), np.arange(len(means))[:, None]
        right_and_wrong = bins, np.column_stack([top, 1 - top])
        totals, squares = self.totals[right_and_wrong], self.squares[right_and_wrong]
        tally = Tally(bins[:, 0], top, np.abs(means), totals[:, 0], totals[:, 1], squares=squares)
        return tally.scaled(1 / unit).discount(is_sample=True)

    def with_equal_keys_joined(self) -> Self:
        keys, first, places = np.unique(self.keys, return_index=True, return_inverse=True)
        totals, squares = (
            np.column_stack([np.bincount(places, column) for column in table.T]).astype(float)
            for table in (self.totals, self.squares)
        )
        sums, examples = np.bincount(places, self.sums).astype(float), self.examples[first]
        return replace(
            self, keys=keys, sums=sums, totals=totals, squares=squares, examples=examples
        )


def _log_odds(scores: Floats, logits: bool) -> Floats:
    log_odds = np.empty(len(scores))
    with np.errstate(all="ignore"):
        for rows in row_blocks(len(scores), 2):
            *first, second = scores[rows].T.astype(float)
            if logits:
                found = second - first[0] if first else second
            else:
                second = second.clip(0, 1)
                found = np.log(second / (first[0].clip(0, 1) if first else 1 - second))
            found.clip(-CERTAIN, CERTAIN, out=log_odds[rows])
    return log_odds


def _keys(log_odds: Floats, shift: int) -> Array:
    """Return the leading bits of the magnitudes, followed by the sign."""
    bits = log_odds.astype(np.float32).view(np.uint32)
    signs: Array = bits >> 31
    bits <<= 1
    bits >>= shift + 1
    bits <<= 1
    bits |= signs
    return bits


def _coarser(keys: Array, bits: int) -> Array:
    return (keys >> bits + 1 << 1) | (keys & 1)


def _numbered(keys: Array) -> tuple[Array, Integers]:
    """Return distinct keys that include these, and the place of each of these among them."""
    import pandas as pd

    if len(keys) and (high := int(keys.max())) - (low := int(keys.min())) < DENSE_KEYS:
        return np.arange(low, high + 1, dtype=np.uint32), np.subtract(keys, low, dtype=np.intp)
    places, distinct = pd.factorize(keys)
    return distinct, places


def _one_of_each(places: Integers, size: int) -> Integers:
    rows = np.zeros(size, np.intp)
    rows[places] = np.arange(len(places))
    return rows
