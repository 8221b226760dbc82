"""Calibrators with side effects, in a module that worker processes can import."""

import os
import signal
from pathlib import Path

import numpy as np
import pandas as pd

from gpcal import TemperatureScaling


class Counted(TemperatureScaling):
    """Adds a mark to the file `log` for each fit, and fails as `fate` says on the third."""

    def __init__(self, *, logits=False, classes=None, log=None, fate=None):
        super().__init__(logits=logits, classes=classes)
        self.log, self.fate = log, fate

    def fit(self, X, y):
        with open(self.log, "a") as file:
            file.write("x")
            file.flush()
            count = file.tell()
        if count == 3 and self.fate == "interrupt":
            raise KeyboardInterrupt
        if count == 3 and self.fate == "die":
            os._exit(1)
        if count == 3 and self.fate == "raise":
            raise RuntimeError("the third\nfit")
        return super().fit(X, y)


class Receipt:
    """A measure that leaves a mark with the process id whenever it is unpickled."""

    def __init__(self, folder):
        self.folder = folder

    def __setstate__(self, state):
        self.__dict__ = state
        with open(Path(self.folder) / str(os.getpid()), "a") as file:
            file.write("x")

    def __call__(self, labels, probabilities):
        return os.getpid()


def million_risks(part, victim=None):
    """Rows whose true log-odds are 0.7 of the score's. The 40th part kills its first worker."""
    if part == 40 and not victim.exists():
        victim.write_text(str(os.getpid()))
        os.kill(os.getpid(), signal.SIGKILL)
    rng = np.random.default_rng(part + 1)
    scores = rng.random(10**6)
    odds = (scores / (1 - scores)) ** 0.7
    labels = rng.random(10**6) * (1 + odds) < odds
    return pd.DataFrame({"score": scores, "label": labels.astype(int)})
