"""Run trials on a Dask cluster."""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

from gpcal._selection.trial import Outcome, Study, Trial, failure, run_trial
from gpcal._summaries.cluster import connected
from gpcal._utils.messages import require

if TYPE_CHECKING:
    from distributed import Client

distributed = require("distributed", "dask")


class StudyHolder(distributed.WorkerPlugin):  # type: ignore[name-defined]
    """The scheduler gives a plugin to each worker once, also to those that join or restart.

    Scattered data, by contrast, is lost with the last worker that holds it.
    """

    def __init__(self, study: Study) -> None:
        self.study = study


def run_on_dask(
    study: Study, trials: list[Trial], scheduler: "Client | str"
) -> Iterator[tuple[Trial, Outcome]]:
    """Yield outcomes as they finish. `scheduler` is an address or a client, which stays open."""
    name = f"gpcal-{uuid.uuid4().hex}"
    with ExitStack() as stack:
        client = stack.enter_context(connected(scheduler))
        client.register_plugin(StudyHolder(study), name=name)
        stack.callback(_forget, client, name)
        futures = {client.submit(_run, name, *trial, pure=False): trial for trial in trials}
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                yield future.result()
            except distributed.KilledWorker as error:  # it took down several workers in turn
                yield futures[future], failure(error)


def _forget(client: "Client", name: str) -> None:
    with suppress(OSError):  # a cluster that is gone holds nothing
        client.unregister_worker_plugin(name)


def _run(name: str, *trial: Any) -> tuple[Trial, Outcome]:
    return run_trial(distributed.get_worker().plugins[name].study, Trial(*trial))
