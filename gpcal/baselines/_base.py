"""`Baseline`: a built-in calibrator whose fit consists of one common map."""

from abc import abstractmethod

from gpcal._data.dataset import Dataset
from gpcal._data.dense import FlatRows
from gpcal._fits.map import CommonMap
from gpcal.base import Calibrator, baseline_fit


class Baseline(Calibrator):
    """It reads checked scores, which spares it the float64 copy that the public hooks get."""

    @abstractmethod
    def _fit_common_map(self, rows: Dataset) -> CommonMap: ...

    def _fit_rows(self, rows: FlatRows) -> None:
        first = self._check_first_rows(rows, self.classes)
        self.fit_ = baseline_fit(first, self._fit_common_map)
