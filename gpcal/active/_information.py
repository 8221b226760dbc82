"""Which labels would most reduce the GP posterior's uncertainty.

A label adds its row's Fisher information GᵀG to the posterior's precision, whatever it turns out
to be. With M the mean information of the pool, tr(M·S) / 2 is the log-loss that the posterior's
spread S is expected to cost there. Rows are picked greedily to lower that.
"""

import numpy as np

from gpcal._numerics.blocks import row_blocks, single_blas_thread
from gpcal._numerics.checked_scores import Scores
from gpcal._numerics.rows import MAX_UNPOOLED, compact_rows
from gpcal._numerics.softmax import softmax, to_log_odds
from gpcal._numerics.temperature import is_separable
from gpcal._utils.types import Floats, Integers
from gpcal.gp.design import ScoreDesign
from gpcal.gp.engine import first_model, place_model
from gpcal.gp.likelihood import Likelihood
from gpcal.gp.model import Model, with_beta
from gpcal.gp.optional_terms import choose_terms
from gpcal.gp.score_prior import ScorePrior
from gpcal.gp.solver import solve
from gpcal.gp.terms import Inputs

N_INDUCING = 16
N_RIVALS = 4  # a row's most probable classes, which hold nearly all of its information
CANDIDATES = 200  # drawn anew for each pick, which keeps the cost flat in the pool's size
POOL_ROWS = 3000  # or three for each pick, if that is more


@single_blas_thread()
def most_informative(
    pool: Scores, n_rows: int, labelled: Scores, labels: Integers, rng: np.random.Generator
) -> Integers:
    """Return `n_rows` rows of `pool`, in the order picked, given some rows that have labels
    already.
    """
    rows = rng.permutation(len(pool))[: max(POOL_ROWS, 3 * n_rows)]
    pool = pool.take(rows)
    model, theta, covariance = _posterior(pool, labelled, labels, n_rows)
    blocks = map(pool.take, row_blocks(*pool.values.shape))
    factors = np.concatenate([_information_factors(model, theta, block) for block in blocks])
    flat = factors.reshape(-1, len(theta))
    spread_cost = covariance @ (flat.T @ flat) @ covariance  # S·M·S, but for a constant

    free, picked, identity = np.ones(len(rows), dtype=bool), [], np.eye(factors.shape[1])
    for _ in range(n_rows):
        candidates = rng.permutation(np.flatnonzero(free))[:CANDIDATES]
        g = factors[candidates]
        flat = g.reshape(-1, len(theta))
        inner = identity + (flat @ covariance).reshape(g.shape) @ g.transpose(0, 2, 1)
        saved = (flat @ spread_cost).reshape(g.shape) @ g.transpose(0, 2, 1)
        best = np.einsum("nrr->n", np.linalg.solve(inner, saved)).argmax()
        gain = np.linalg.solve(inner[best], g[best] @ covariance).T  # S ← (I − gain·G)·S
        covariance = covariance - gain @ (g[best] @ covariance)
        spread_cost -= gain @ (g[best] @ spread_cost)
        spread_cost -= (spread_cost @ g[best].T) @ gain.T
        free[candidates[best]] = False
        picked.append(candidates[best])
    return rows[np.array(picked, dtype=int)]


def _posterior(
    pool: Scores, labelled: Scores, labels: Integers, n_more: int
) -> tuple[Model, Floats, Floats]:
    """Return the default model laid out over the pool, with its mean and covariance given the
    labels.
    """
    n_classes, beta = pool.n_classes, 1.0
    if len(labels):
        blocks = compact_rows(labelled, labels, np.ones(len(labels)))
        beta = first_model(blocks, n_classes, N_INDUCING).scaling.beta
    guessed = compact_rows(pool, pool.values.argmax(axis=1), np.ones(len(pool)))
    model = place_model(guessed, n_classes, beta, N_INDUCING)
    if n_classes <= MAX_UNPOOLED:
        model = model.with_terms(*choose_terms(n_classes, len(labels) + n_more))
    if not len(labels):
        prior = ScorePrior.of(model, separable=False)
        theta = with_beta(np.zeros(len(prior.terms)))
        return model, theta, np.diag(prior.first_variances(theta)[prior.terms])
    prior = ScorePrior.of(model, is_separable(blocks))
    solution = solve(Likelihood(ScoreDesign(model, blocks)), prior, np.array([beta]), 100, None)
    return model, solution.mean, solution.covariance.cholesky @ solution.covariance.cholesky.T


def _information_factors(model: Model, theta: Floats, scores: Scores) -> Floats:
    """Return each row's G, (n, rivals, parameters): √p_k times ∂f_k/∂θ less its mean under p."""
    shifted = np.asarray(scores.shifted_logits(), float)
    features = model.features(Inputs(shifted, *to_log_odds(shifted), None, model.scaling))
    p = softmax(model.function(theta)(features))[0].T
    rivals, rows = np.argsort(-p, axis=1)[:, :N_RIVALS], np.arange(len(p))[:, None]
    p = p[rows, rivals][..., None]

    shared = model.shared_jacobian(features, np.empty((model.layout.n_shared, *shifted.shape)))
    by_class = np.zeros((*rivals.shape, model.n_classes, model.layout.n_per_class))
    of_rivals = model.class_jacobian(features, len(p))[rivals, :, rows]
    by_class[rows, np.arange(rivals.shape[1]), rivals] = of_rivals
    parts = shared[:, rivals, rows].transpose(1, 2, 0), by_class.reshape(*rivals.shape, -1)
    jacobian = np.concatenate(parts, axis=2)
    jacobian -= (p * jacobian).sum(axis=1, keepdims=True) / p.sum(axis=1, keepdims=True)
    return np.sqrt(p) * jacobian
