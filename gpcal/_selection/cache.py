"""Finished trials on disk, so that a killed run can resume."""

import json
import pickle
from pathlib import Path

import joblib

from gpcal import __version__
from gpcal._selection.fingerprint import fingerprint
from gpcal._selection.trial import Outcome, Study, Trial
from gpcal._utils.files import PathLike, write_atomically


class Cache:
    """One small JSON file per trial, named by a hash of everything that its outcome depends on."""

    def __init__(self, folder: PathLike, study: Study) -> None:
        self.folder, self.splits = Path(folder), study.splits
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            rows = study.scores, study.labels, study.weights, study.examples, study.subgroups
            common = fingerprint((__version__, *rows, study.ignored))
            self.keys = {
                name: fingerprint((common, study.metrics, calibrator))
                for name, calibrator in study.calibrators.items()
            }
        except (pickle.PicklingError, TypeError) as error:
            raise ValueError(
                f"A cache cannot tell when a calibrator or metric has changed ({error}). Give them "
                "only parameters that can be pickled, or leave cache out."
            ) from error

    def read(self, trial: Trial) -> Outcome | None:
        try:
            outcome = json.loads(self._path(trial).read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return outcome if isinstance(outcome, dict) and "failed" in outcome else None

    def write(self, trial: Trial, outcome: Outcome) -> None:
        """Keep a success; a failure may have a passing cause, so it is tried again."""
        if not outcome["failed"]:
            with write_atomically(self._path(trial)) as file:
                file.write(json.dumps(outcome).encode())

    def _path(self, trial: Trial) -> Path:
        rows = self.splits.rows(trial.split, trial.calibration_size)
        return self.folder / f"{joblib.hash((self.keys[trial.method], rows))}.json"
