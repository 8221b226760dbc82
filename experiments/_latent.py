"""The paper's figures of the latent function, for probabilities and for logits."""

import numpy as np
from scipy.special import ndtri, softmax

from experiments._datasets import Part
from experiments._figures import column_figure
from experiments._run import Run
from experiments._scores import ScoreFile
from gpcal import GPCalibration

LEVEL = 0.95
N_ROWS = 1000


def main(run: Run) -> None:
    path = (
        run.settings.options["scores"]
        or run.settings.data_dir / "scores" / "kangsepp_cifar10_resnet110.npz"
    )
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist. Pass a file of logits as --scores.")
    data = ScoreFile.read(path)
    if not data.logits or data.scores.ndim != 2:
        raise ValueError(f"{path} must hold a logit for each class. Pass another as --scores.")
    rows = data.split(run.settings.calibration_size or N_ROWS, run.settings.seed)[0]
    figure, panels = column_figure(2 if run.settings.without_gpflow else 4, 2.4)
    left, right = np.split(np.array(panels), 2)
    _draw(run, Part(softmax(rows.X.astype(float), axis=1), rows.y), False, left)
    _draw(run, rows, True, right)
    figure.suptitle(path.stem, parse_math=False)
    run.output.write_figure("latent", figure)


def _draw(run: Run, rows: Part, logits: bool, panels: np.ndarray) -> None:
    """The published model above the default, each against the map that changes nothing."""
    published = GPCalibration.published(logits=logits, max_iter=5 if run.settings.quick else 1000)
    models = {"As published": published, "Default": GPCalibration(logits=logits)}
    if run.settings.without_gpflow:
        del models["As published"]
    for ax, (name, model) in zip(panels, models.items(), strict=True):
        try:
            model.fit(*rows)
        except ImportError as error:
            print(f"Not run: {name}. {error}")
            ax.set_visible(False)
            continue
        if logits:
            model.plot_latent(ax, level=LEVEL)
        else:  # Wenger et al. draw it over the probability itself.
            grid = np.linspace(0.001, 0.999, 500)
            mean, variance = model.latent(grid)
            margin = ndtri((1 + LEVEL) / 2) * np.sqrt(variance)
            ax.plot(grid, mean, label="Posterior mean")
            band = f"{LEVEL:.0%} credible band"
            ax.fill_between(grid, mean - margin, mean + margin, alpha=0.2, lw=0, label=band)
            ax.plot(grid, np.log(grid), "--", color="C3", label="No calibration")
            ax.set(xlabel="Probability of a class", ylabel="Latent function")
            ax.legend()
        ax.set_title(f"{name}, on {'logits' if logits else 'probabilities'}")
