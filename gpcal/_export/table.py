"""The probability of the second of two classes, as a CSV table to interpolate."""

import csv
import math
from io import StringIO
from itertools import product
from typing import Any

import numpy as np

from gpcal._export.sampling import sample, threshold
from gpcal._utils.spreadsheets import inert

MOST_TABLES = 2000


def to_csv(calibrator: Any) -> str:
    """Rows of score and probability: with subgroups, for every combination of levels."""
    effects = calibrator._subgroups
    levels = [[*own, ""] for own in effects.levels] if effects else []
    if (n_tables := math.prod(map(len, levels))) > MOST_TABLES:
        raise ValueError(
            f"The subgroups' levels combine in {n_tables:,} ways, and a CSV file holds at most "
            f"{MOST_TABLES:,} tables. Export to .sql, .onnx or .py."
        )
    samples = sample(calibrator).thinned() if effects else sample(calibrator)
    calibration_map, even_odds = calibrator._calibration_map(), threshold(calibrator)
    writer = csv.writer(text := StringIO())
    writer.writerow(
        [*map(inert, effects.column_names() if effects else ()), "score", "probability"]
    )
    for codes in product(*(range(len(own)) for own in levels)):
        cells = [inert(own[code]) for own, code in zip(levels, codes, strict=True)]
        points = np.column_stack(samples.polyline(*calibration_map.line(codes), even_odds))
        points[:, 0] *= 100 if calibrator._file_scale == "percentages" else 1
        writer.writerows(cells + point for point in points.tolist())
    return text.getvalue()
