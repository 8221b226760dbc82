"""Scores with features or with times: the data folder's own, or else public ones."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from experiments._datasets._download import fetched
from experiments._tables import read_published

SUPPORT, HOUSING = "support2", "california_housing_{}"
CLINICAL_COLUMNS = (
    "age sex race dzgroup num.co edu income scoma hday diabetes dementia ca meanbp wblc hrt resp "
    "temp pafi alb bili crea sod"
)
SIX_MONTHS = 182  # days

Tables = dict[str, pd.DataFrame]  # Each has the columns "score" and "label", and further ones.


def with_features(folder: Path) -> Tables:
    return _own_or_public(folder, "features", _public_features)


def with_times(folder: Path) -> Tables:
    """Each is in the order of its column "time"."""
    return _own_or_public(folder, "streams", _public_streams)


def _own_or_public(folder: Path, kind: str, download: Callable[[Path], Tables]) -> Tables:
    paths = sorted((folder / kind).glob("*.parquet"))
    return {path.stem: pd.read_parquet(path) for path in paths} or download(folder)


def _public_features(folder: Path) -> Tables:
    """Survival for six months in the SUPPORT study, and NannyML's forest on house prices."""
    patients = _read(SUPPORT, folder).dropna(subset=["surv6m", "prg6m"]).reset_index()
    survived, known = (patients["d.time"] > SIX_MONTHS).astype(int), CLINICAL_COLUMNS.split()
    model, physician = (
        pd.DataFrame({"score": patients[name], "label": survived}) for name in ("surv6m", "prg6m")
    )
    houses = _later_houses(folder)
    return {
        "clinical_model": model.join(patients[known]),
        "clinical_physician": physician.join(patients[known]),
        "clinical_two_opinions": model.assign(physician=patients["prg6m"]),
        "housing_california": _scored(houses).join(houses.loc[:, "MedInc":"Longitude"]),
    }


def _public_streams(folder: Path) -> Tables:
    parts = _read(HOUSING.format("reference"), folder), _later_houses(folder)
    houses = pd.concat(parts, ignore_index=True)
    return {"housing_california": _scored(houses).assign(time=pd.to_datetime(houses["timestamp"]))}


def _later_houses(folder: Path) -> pd.DataFrame:
    scores, labels = (_read(HOUSING.format(part), folder) for part in ("analysis", "analysis_gt"))
    return scores.assign(clf_target=labels["clf_target"])


def _scored(houses: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({"score": houses["y_pred_proba"], "label": houses["clf_target"]})


def sources() -> pd.DataFrame:
    """The `url` and `sha256` of each table, by its name."""
    return read_published("tables").droplevel("holds")


def _read(name: str, folder: Path) -> pd.DataFrame:
    url, checksum = map(str, sources().loc[name, ["url", "sha256"]])
    with fetched(folder / "downloads" / f"{name}.csv", url, sha256=checksum) as path:
        return pd.read_csv(path)
