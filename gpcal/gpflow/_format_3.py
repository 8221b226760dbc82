"""The migration of a model with features that was pickled with release 0.3.0."""

from types import SimpleNamespace

import numpy as np

from gpcal._utils.types import Attributes
from gpcal.gpflow._additive_model import AdditiveSVGP, Prediction
from gpcal.gpflow._tables import FeatureTables, TermTables

Structure, Term = SimpleNamespace, TermTables


class FeatureSVGP(AdditiveSVGP):
    """It becomes the model of today as soon as the unpickler hands it its old attributes."""

    def __setstate__(self, old: Attributes) -> None:
        structure, scales, factor = old["structure"], old["scales"], old["q_sqrt"].numpy()[0]
        head, tail = np.split(scales, [len(factor)])
        mean, deviations = old["q_mu"].numpy()[:, 0], old["q_deviations"].numpy()[:-1]
        self.__class__ = AdditiveSVGP
        AdditiveSVGP.__init__(
            self,
            FeatureTables(
                structure.terms, structure.centre, structure.lowest_log, structure.least_slope
            ),
            np.arange(len(scales)),
            scales**2,
            (scales * mean, head[:, None] * factor, tail * deviations),
            1.0,
            Prediction(0.0, np.append(0, structure.shift), 0.0, np.exp(structure.log_prior_ratio)),
            old["discount"],
        )
        self.correct(old["common"], old["inputs"])
        self.num_data, self.origin = old["num_data"], old.get("origin")
