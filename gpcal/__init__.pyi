from . import active as active
from . import gpflow as gpflow
from . import metrics as metrics
from . import plots as plots
from ._persistence.loading import load as load
from ._registry import make_calibrator as make_calibrator
from ._selection.calibrated_classifier import CalibratedClassifier as CalibratedClassifier
from ._selection.comparison import Comparison as Comparison
from ._selection.cross_validate import cross_validate as cross_validate
from ._validation.labels import encode_labels as encode_labels
from .base import Calibrator as Calibrator
from .baselines._bayesian_binning import BayesianBinning as BayesianBinning
from .baselines._beta import BetaCalibration as BetaCalibration
from .baselines._dirichlet import DirichletCalibration as DirichletCalibration
from .baselines._histogram import HistogramBinning as HistogramBinning
from .baselines._isotonic import IsotonicCalibration as IsotonicCalibration
from .baselines._no_calibration import NoCalibration as NoCalibration
from .baselines._platt import PlattScaling as PlattScaling
from .baselines._temperature_scaling import TemperatureScaling as TemperatureScaling
from .baselines._vector_scaling import VectorScaling as VectorScaling
from .baselines._venn_abers import VennAbers as VennAbers
from .gp.estimator import GPCalibration as GPCalibration
from .gp.multilabel import MultilabelCalibration as MultilabelCalibration

__version__: str
__all__: list[str]
