"""Choose an export by its file's suffix."""

from pathlib import Path

from sklearn.utils.validation import check_is_fitted

from gpcal._export.python import to_python
from gpcal._export.sampling import to_csv
from gpcal._export.sql import to_sql
from gpcal._utils.files import PathLike, write_atomically
from gpcal.base import Calibrator

SUFFIXES = (".onnx", ".py", ".sql", ".csv")


def export(
    calibrator: Calibrator, path: PathLike, precision: str, score_column: str | None
) -> None:
    check_is_fitted(calibrator)
    calibrator = calibrator._for_predictions()  # which names no rare level
    match Path(path).suffix.lower():
        case ".onnx":
            from gpcal._export.onnx import to_onnx  # which needs an extra

            content = to_onnx(calibrator, precision)
        case ".py":
            content = to_python(calibrator).encode()
        case ".sql":
            content = to_sql(calibrator, score_column).encode()
        case ".csv":
            content = to_csv(calibrator).encode()
        case _:
            raise ValueError(f"Cannot export to {path}. End its name in {', '.join(SUFFIXES)}.")
    with write_atomically(path) as file:
        file.write(content)
