"""What the commands on class shares have in common."""

from argparse import Namespace
from collections.abc import Sequence

import numpy as np

from gpcal._cli._console import announce, file_options
from gpcal._cli._verdict_on_rates import percent
from gpcal._io.apply import Application
from gpcal._io.formats.open import open_table
from gpcal._io.schema.view import View
from gpcal._utils.types import Floats
from gpcal._validation.arrays import preview
from gpcal._validation.positions import find_class_axis
from gpcal.base import Calibrator


def read_unlabelled(calibrator: Calibrator, options: Namespace) -> Floats:
    with open_table(options.file, options.encoding, options.sheet) as table:
        job = Application(calibrator, View(table), file_options(options), "")
        scores = np.concatenate([job.scores(batch) for batch in table.batches])
    announce([f"read {len(scores):,} rows of {job.kind}", *table.notes])
    return scores.T if find_class_axis(2, calibrator.class_axis) == 0 else scores


def with_stated_shares(calibrator: Calibrator, texts: Sequence[str]) -> Calibrator:
    """From `--class-prior`: shares or percentages, in the classes' order or as CLASS=SHARE."""
    classes = {str(label): label for label in calibrator.classes_.tolist()}
    names, _, numbers = zip(*(text.rpartition("=") for text in texts), strict=True)
    try:
        shares = [float(text.removesuffix("%")) / 100 ** text.endswith("%") for text in numbers]
        if not any(names):
            return calibrator.with_class_prior(shares)
        named = {classes[name]: share for name, share in zip(names, shares, strict=True)}
    except KeyError as error:
        raise ValueError(
            f"--class-prior names {error}. Name each of {preview(calibrator.classes_)}."
        ) from None
    except ValueError as error:
        raise ValueError(f"--class-prior takes shares such as 0.01 or 1%: {error}") from None
    if len(classes) == 2 and len(named) == 1:
        named = dict.fromkeys(classes.values(), 1 - shares[0]) | named
    return calibrator.with_class_prior(named)


def share_cells(calibrator: Calibrator, new: Floats, title: str) -> list[list[str]]:
    rows = zip(calibrator.classes_, calibrator.class_prior_, new, strict=True)
    return [["Class", "Assumed", title], *([str(k), percent(a), percent(b)] for k, a, b in rows)]
