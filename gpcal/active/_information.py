"""Which labels would most reduce the GP posterior's uncertainty.

A label adds its row's Fisher information GᵀG to the posterior's precision, whatever it turns out
to be. With M the mean information of the pool, tr(M·S) / 2 is the log-loss that the posterior's
spread S is expected to cost there. Rows are picked greedily to lower that.
"""

from dataclasses import replace

import numpy as np

from gpcal._numerics.blocks import single_blas_thread
from gpcal._numerics.rows import MAX_UNPOOLED, compact_rows, log_odds_of
from gpcal._numerics.scores import Scores
from gpcal._numerics.softmax import softmax, to_log_odds
from gpcal._numerics.temperature import is_separable
from gpcal._utils.types import Floats, Integers
from gpcal.gp._engine import count_terms, first_model, place_model
from gpcal.gp._likelihood import Likelihood
from gpcal.gp._model import Model, centred
from gpcal.gp._newton import solve
from gpcal.gp._prior import Prior

N_INDUCING = 16
N_RIVALS = 4  # a row's most probable classes, which hold nearly all of its information
CANDIDATES = 200  # drawn anew for each pick, which keeps the cost flat in the pool's size
POOL_ROWS = 3000  # or three for each pick, if that is more


@single_blas_thread()
def most_informative(
    pool: Scores, n_rows: int, labelled: Scores, labels: Integers, rng: np.random.Generator
) -> Integers:
    """`n_rows` rows of `pool`, in the order picked, given some rows that have labels already."""
    rows = rng.permutation(len(pool))[: max(POOL_ROWS, 3 * n_rows)]
    pool = pool.take(rows)
    model, theta, covariance = _posterior(pool, labelled, labels, n_rows)
    factors = _information_factors(model, theta, pool)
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
    """The default model laid out over the pool, with its mean and covariance given the labels."""
    n_classes, beta = pool.n_classes, 1.0
    if len(labels):
        blocks = compact_rows(labelled, labels, np.ones(len(labels)))
        log_odds = log_odds_of(blocks)
        beta = first_model(blocks, log_odds, n_classes, False, N_INDUCING).first_beta
    guessed = compact_rows(pool, pool.values.argmax(axis=1), np.ones(len(pool)))
    pool_odds = log_odds_of(guessed)
    model = place_model(guessed, pool_odds, n_classes, 2, beta, N_INDUCING)
    if n_classes <= MAX_UNPOOLED:
        model = replace(model, n_terms=count_terms(n_classes, len(labels) + n_more))
    if not len(labels):
        variances = Prior.of(model, separable=False).first_variances(0.0)[model.terms()]
        return model, np.zeros(len(variances)), np.diag(variances)
    prior = Prior.of(model, is_separable(blocks))
    solution = solve(Likelihood(model, blocks, log_odds), prior, np.log([beta]), 100, None)
    return model, solution.mean, solution.covariance.root @ solution.covariance.root.T


def _information_factors(model: Model, theta: Floats, scores: Scores) -> Floats:
    """Each row's G, (n, rivals, parameters): √p_k times ∂f_k/∂θ less its mean under p."""
    shifted = np.asarray(scores.shifted_logits(), float)
    inputs = model.inputs(shifted, *to_log_odds(shifted))
    p = softmax(model.function(theta)(inputs))[0].T
    rivals = np.argsort(-p, axis=1)[:, :N_RIVALS]
    rows = np.arange(len(p))[:, None]
    at, p = (rivals, rows), p[rows, rivals][..., None]

    parts = [np.exp(theta[0]) * shifted[at][..., None], model.curve.basis.T[inputs.node[at]]]
    if model.classwise:
        cross = np.repeat(centred(inputs.cross, len(shifted)).T[:, None], rivals.shape[1], axis=1)
        own = np.concatenate([np.ones_like(p), inputs.own[at][..., None], cross], axis=2)
        by_class = np.eye(model.n_classes)[rivals][..., None] * own[:, :, None]
        parts.append(by_class.reshape(*rivals.shape, -1))
    features = np.concatenate(parts, axis=2)
    features -= (p * features).sum(axis=1, keepdims=True) / p.sum(axis=1, keepdims=True)
    return np.sqrt(p) * features
