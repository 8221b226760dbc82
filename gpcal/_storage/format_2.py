"""The migration from release 0.2.0: the records of its JSON format 2 and of its pickles."""

from dataclasses import dataclass

import numpy as np

from gpcal._data.dataset import WeightScale
from gpcal._data.inputs import InputForm
from gpcal._data.levels import Levels
from gpcal._numerics.checked_scores import ScoreBounds
from gpcal._utils.types import Attributes, Floats, Record
from gpcal.gp.engine import Options
from gpcal.gp.features.effects import FeatureEffects
from gpcal.gp.features.model import FeatureModel
from gpcal.gp.features.terms import PerLevel, TableTerm
from gpcal.gp.fit import GPFit, Order
from gpcal.gp.increasing import IncreasingMap
from gpcal.gp.kernel import MaternCurve
from gpcal.gp.model import Model
from gpcal.gp.multilabel_fit import LABEL
from gpcal.gp.posterior import Posterior
from gpcal.gp.terms import Scaling
from gpcal.gp.weighting import Weighting


@dataclass(frozen=True)
class SubgroupEffects(Record):
    """Each column has an entry for each level, and then zeros for any other."""

    names: list[str] | None
    levels: list[list[str]]
    offsets: list[Floats]  # each (levels + 1, K)
    slopes: list[Floats]  # each (levels + 1,)

    def migrated(self) -> FeatureEffects:
        names = self.names or [f"subgroup_{i}" for i in range(len(self.levels))]
        terms: list[TableTerm] = [
            PerLevel((i,), side) for i in range(len(names)) for side in (False, True)
        ]
        n_classes = self.offsets[0].shape[1]
        model = FeatureModel(list(map(Levels, names, self.levels)), terms, np.zeros(n_classes))
        theta = np.zeros(model.size)
        for block in model.blocks:
            offsets, slopes = (of[block.term.columns[0]][:-1] for of in (self.offsets, self.slopes))
            offsets = np.diff(offsets) if n_classes == 2 else offsets
            block.weights(theta)[...] = slopes[:, None] if block.term.on_slope else offsets
        return FeatureEffects(
            "subgroups", self.names is not None, model, theta, None, least_slope=0.1
        )


@dataclass(frozen=True)
class LabelMaps(Record):
    """A cell with the log-odds u, clipped at ±limit, gets slope·g(u) + offset for its label."""

    logits: bool
    limit: float
    knots: Floats  # of the polyline g
    values: Floats
    offsets: Floats
    slopes: Floats

    def migrated(self) -> GPFit:
        """Return the fit of the cells. Its posterior is a placeholder, which nothing reads."""
        knots = np.unique(self.knots.clip(-self.limit, self.limit))
        labels = [list(map(str, range(len(self.slopes))))]
        offsets, slopes = (
            np.pad(self.offsets[:, None], ((0, 1), (1, 0))),
            np.append(self.slopes - 1, 0),
        )
        model, bounds = Model(2, Scaling(), MaternCurve(-1, 1, 2)), ScoreBounds(floor=-self.limit)
        return GPFit(
            form=InputForm("GPCalibration", np.arange(2), 1, self.logits, bounds),
            summary=None,
            stated_prior=None,
            options=Options(True, False, 2, 1, False, True, None, None),
            seed=0,
            n_rows=0,
            weighting=Weighting(WeightScale(0, 0)),
            posterior=Posterior(model, np.zeros(3), np.eye(3), np.empty(0), np.ones(2)),
            temperature=1.0,
            elbo=np.nan,
            n_iter=0,
            histogram=(np.ones(1), np.array([-1.0, 1.0])),
            order=Order(IncreasingMap(knots, np.interp(knots, self.knots, self.values))),
            effects=SubgroupEffects([LABEL], labels, [offsets], [slopes]).migrated(),
        )


def migrate(attributes: Attributes) -> Attributes:
    """Return a calibrator's attributes, with the records above as those of today."""
    migrated = dict(attributes)
    if "_subgroups" in migrated:
        migrated["_effects"] = (old := migrated.pop("_subgroups")) and old.migrated()
    if isinstance(migrated.get("_maps"), LabelMaps):
        migrated["_cells"] = migrated.pop("_maps").migrated()
    return migrated
