from ._functions import active_learning as active_learning
from ._functions import cross_validation as cross_validation
