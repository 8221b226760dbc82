"""`load`, which reads a saved calibrator or monitor of any release."""

import os
from typing import Any

import numpy as np

from gpcal._decisions.format_3 import upgraded_state
from gpcal._decisions.monitor import CalibrationMonitor
from gpcal._storage.estimators import rebuild, trial_predictions
from gpcal._storage.file import REMEDY, MissingClassError, decode, read_file
from gpcal._utils.files import PathLike
from gpcal._utils.pickles import FORMAT_VERSION
from gpcal._utils.types import Json


def load(path: PathLike) -> Any:
    """Read a calibrator that `save` wrote. It runs no code from the file and needs no TensorFlow.

    Parameters
    ----------
    path : str or path
        The JSON file. If it holds a calibrator of your own, import that class first.

    Returns
    -------
    Calibrator or CalibrationMonitor
        What was saved.

    Raises
    ------
    ValueError
        If the file is incomplete, edited or of a newer format, or its class is not imported.
    """
    name = os.fspath(path)
    content = read_file(name)
    try:
        is_monitor = content["method"] == CalibrationMonitor.__name__
        described = content["calibrator"] if is_monitor else content
        calibrator = rebuild(described, content["format_version"])
        if not np.isfinite(trial_predictions(calibrator.fit_)).all():
            raise ValueError("it predicts no probabilities")
        return (
            _monitor(CalibrationMonitor(calibrator, content["alpha"]), content)
            if is_monitor
            else calibrator
        )
    except MissingClassError as error:
        raise ValueError(f"{name} {error}") from None
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{name} holds an inconsistent calibrator ({error!r}). {REMEDY}") from None


def _monitor(monitor: CalibrationMonitor, content: Json) -> CalibrationMonitor:
    """Give a new monitor the state in a file."""
    if content["format_version"] < FORMAT_VERSION:
        attributes = {name: decode(value) for name, value in content["learned"].items()}
        monitor.state_ = upgraded_state(attributes, monitor.calibrator.fit_)
    else:
        monitor.state_ = decode(content["state"])
    return monitor
