"""Rules for when labels go to calibration rather than training."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpcal import metrics
from gpcal._data.arguments import check_count
from gpcal._utils.types import Floats, Integers


@dataclass(frozen=True)
class FixedSchedule:
    """After each count of labels in `starts`, the next `size` calibrate, as in the paper."""

    starts: Sequence[int] = (500, 2000, 3500)
    size: int = 250

    def __post_init__(self) -> None:
        check_count("size", self.size)
        for start in self.starts:
            check_count("each of starts", start, minimum=0)


@dataclass(frozen=True)
class WhenMiscalibrated:
    """The next `size` labels calibrate whenever recent queries fail the calibration test.

    After each batch, it tests the last `window` queries since the calibration set last grew, by
    the probabilities that they had before their labels were known, and acts on a p-value of at
    most `significance`.
    """

    size: int = 250
    window: int = 250
    significance: float = 0.01

    def __post_init__(self) -> None:
        check_count("size", self.size)
        check_count("window", self.window)
        if not 0.001 <= self.significance < 1:
            raise ValueError(f"significance must be from 0.001 to 1, not {self.significance!r}.")


class Switch:
    """Follows a rule through one simulation. `n_due` labels are due to the calibration set."""

    def __init__(self, rule: FixedSchedule | WhenMiscalibrated | None, seed: int) -> None:
        self.rule, self.seed, self.n_due = rule, seed, 0
        self._starts = sorted(rule.starts) if isinstance(rule, FixedSchedule) else []
        self._labels: list[int] = []
        self._probabilities: list[Floats] = []

    def takes_next(self, n_labels: int) -> bool:
        """Whether the label after the first `n_labels` calibrates; if so, it is no longer due."""
        while self.rule and self._starts and self._starts[0] <= n_labels:
            self._starts.pop(0)
            self.n_due += self.rule.size
        taken = self.n_due > 0
        self.n_due -= taken
        return taken

    def observe(self, labels: Integers, probabilities: Floats) -> None:
        if not isinstance(self.rule, WhenMiscalibrated) or self.n_due:
            return
        self._labels = [*self._labels, *labels][-self.rule.window :]
        self._probabilities = [*self._probabilities, *probabilities][-self.rule.window :]
        if len(self._labels) < self.rule.window:
            return
        n_resamples = round(2 / self.rule.significance) - 1
        test = metrics.calibration_test(
            self._labels, self._probabilities, n_resamples=n_resamples, random_state=self.seed
        )
        if test.p_value <= self.rule.significance:
            self.n_due, self._labels, self._probabilities = self.rule.size, [], []
