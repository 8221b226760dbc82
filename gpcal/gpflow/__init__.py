"""GP calibration as a GPflow extension. Importing this loads TensorFlow; it needs the extra."""

from gpcal._utils.tensorflow import gpu_obstacles, start_tensorflow

start_tensorflow()

from gpcal.gpflow._functions import Log  # noqa: E402
from gpcal.gpflow._likelihood import SoftmaxCategorical  # noqa: E402
from gpcal.gpflow._model import SharedSVGP  # noqa: E402

__all__ = ["Log", "SharedSVGP", "SoftmaxCategorical", "gpu_obstacles"]
