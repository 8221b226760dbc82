from ._comparison import compare_methods as compare_methods
from ._functions import active_learning as active_learning
from ._functions import cross_validation as cross_validation
from ._ranking import write_comparison as write_comparison
from ._run import Run as Run
from ._scores import ScoreFile as ScoreFile
from ._scores import score_files as score_files
from ._tables import Table as Table
