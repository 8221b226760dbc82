"""Read a calibrator from a file."""

import os
from typing import Any

import numpy as np

from gpcal._persistence.encoding import MissingClassError, decode
from gpcal._persistence.file import REMEDY, read_file
from gpcal._persistence.state import rebuild, trial_predictions
from gpcal._registry import find_class
from gpcal._utils.files import PathLike


def load(path: PathLike) -> Any:
    """Read a calibrator that `save` wrote. It runs no code from the file and needs no TensorFlow.

    Parameters
    ----------
    path : str or path
        The JSON file. If it holds a calibrator of your own, import that class first.

    Returns
    -------
    Calibrator
        The fitted calibrator.

    Raises
    ------
    ValueError
        If the file is incomplete, edited or of a newer format, or its class is not imported.
    """
    name = os.fspath(path)
    content = read_file(name)
    try:
        calibrator = _rebuild_any_format(content)
        if not np.isfinite(trial_predictions(calibrator)).all():
            raise ValueError("it predicts no probabilities")
    except MissingClassError as error:
        raise ValueError(f"{name} {error}") from None
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{name} holds an inconsistent calibrator ({error!r}). {REMEDY}") from None
    return calibrator


def _rebuild_any_format(content: dict[str, Any]) -> Any:
    module, method = content.get("module", "gpcal"), content["method"]
    if (kind := find_class(module, method)) is None:
        raise MissingClassError(
            f"holds a {method!r} from the module {module!r}, and loading imports nothing. Import "
            "that class first; on the command line, pass --import MODULE."
        )
    if content["format_version"] == 1:
        from gpcal._persistence import format_1  # which imports every calibrator of that format

        return rebuild(kind, format_1.migrate(content), format_1.decode)
    return rebuild(kind, content, decode)
