"""The posterior as a file holds it. Sizes that a file declares are checked before they are used."""

from dataclasses import replace
from typing import Any

from gpcal.gp._inference.posterior import Posterior
from gpcal.gp._packed_cholesky import PackedCholesky

MOST_DRAWS, MOST_DRAWN_NUMBERS = 10**6, 2**27


def packed(posterior: Posterior, exact: bool) -> Posterior:
    cholesky: Any = PackedCholesky.of(posterior.cholesky, exact)
    return replace(posterior, cholesky=cholesky)


def unpacked(saved: Any, n_classes: int) -> Posterior:
    is_packed, layout = isinstance(saved.cholesky, PackedCholesky), saved.model.layout
    shape = (saved.cholesky.size,) * 2 if is_packed else saved.cholesky.shape
    if (
        layout.n_classes != n_classes
        or saved.mean.shape != (layout.size,)
        or shape not in ((layout.n_shared,) * 2, (layout.size,) * 2)
    ):
        raise ValueError(
            f"it declares {layout.n_classes} classes and {layout.size} parameters, which is not "
            "what it holds"
        )
    return replace(saved, cholesky=saved.cholesky.unpack()) if is_packed else saved


def check_draws(n_draws: int, posterior: Posterior) -> None:
    most = min(MOST_DRAWS, MOST_DRAWN_NUMBERS // len(posterior.mean))
    if n_draws > most:
        raise ValueError(f"a file may ask for at most {most:,} draws, and n_draws is {n_draws:,}")
