"""Choose an export by its file's suffix."""

from pathlib import Path

from gpcal._export.python import to_python
from gpcal._export.sampling import to_csv
from gpcal._export.sql import to_sql
from gpcal._fits.fit import Fit
from gpcal._utils.files import PathLike, write_atomically

SUFFIXES = (".onnx", ".py", ".sql", ".csv")


def export(fit: Fit, path: PathLike, precision: str, score_column: str | None) -> None:
    fit = fit.for_predictions()  # which names no rare level
    match Path(path).suffix.lower():
        case ".onnx":
            from gpcal._export.onnx import to_onnx  # which needs an extra

            content = to_onnx(fit, precision)
        case ".py":
            content = to_python(fit).encode()
        case ".sql":
            content = to_sql(fit, score_column).encode()
        case ".csv":
            content = to_csv(fit).encode()
        case _:
            raise ValueError(f"Cannot export to {path}. End its name in {', '.join(SUFFIXES)}.")
    with write_atomically(path) as file:
        file.write(content)
