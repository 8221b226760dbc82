"""Write a calibrator to a file."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpcal._persistence.encoding import decode
from gpcal._persistence.file import write_file
from gpcal._persistence.state import describe, rebuild, trial_predictions
from gpcal._utils.files import PathLike


def save(calibrator: Any, path: PathLike) -> None:
    """Write the file, unless the calibrator read from it would predict differently."""
    check_is_fitted(calibrator)
    description, expected = describe(calibrator), trial_predictions(calibrator)
    incomplete = ValueError(
        f"{type(calibrator).__name__} would predict differently after loading, so it was not "
        "saved. Keep all that it learns in attributes whose names end in an underscore, or "
        "override _get_state and _set_state."
    )
    try:
        restored = trial_predictions(rebuild(type(calibrator), description, decode))
    except (AttributeError, LookupError, TypeError) as error:
        raise incomplete from error
    if not np.allclose(restored, expected, rtol=1e-9, atol=1e-12):
        raise incomplete
    write_file(path, description)
