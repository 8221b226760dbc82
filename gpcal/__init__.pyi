from . import active as active
from . import gpflow as gpflow
from . import metrics as metrics
from . import plots as plots
from ._audit.estimate import estimate as estimate
from ._audit.result import Estimate as Estimate
from ._data.censored import Censored as Censored
from ._data.labels import encode_labels as encode_labels
from ._decisions.choice import ThresholdChoice as ThresholdChoice
from ._decisions.monitor import CalibrationMonitor as CalibrationMonitor
from ._decisions.threshold import choose_threshold as choose_threshold
from ._estimators.gp import GPCalibration as GPCalibration
from ._estimators.multilabel import MultilabelCalibration as MultilabelCalibration
from ._io.examples import read_examples as read_examples
from ._loading import load as load
from ._registry import make_calibrator as make_calibrator
from ._selection.cache import fingerprint as fingerprint
from ._selection.calibrated_classifier import CalibratedClassifier as CalibratedClassifier
from ._selection.comparison import Comparison as Comparison
from ._selection.cross_validate import cross_validate as cross_validate
from .base import Calibrator as Calibrator
from .baselines._affine_scaling import VectorScaling as VectorScaling
from .baselines._binning import BayesianBinning as BayesianBinning
from .baselines._binning import HistogramBinning as HistogramBinning
from .baselines._dirichlet import DirichletCalibration as DirichletCalibration
from .baselines._isotonic import IsotonicCalibration as IsotonicCalibration
from .baselines._isotonic import VennAbers as VennAbers
from .baselines._logit_scaling import NoCalibration as NoCalibration
from .baselines._logit_scaling import TemperatureScaling as TemperatureScaling
from .baselines._sigmoids import BetaCalibration as BetaCalibration
from .baselines._sigmoids import PlattScaling as PlattScaling

__version__: str
__all__: list[str]

def _new(name: str) -> object: ...
