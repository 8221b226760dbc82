"""Run trials on a Dask cluster."""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, cast

from gpcal._selection.trial import Outcome, Study, Trial, failure, run_trial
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
        client = cast("Client", scheduler)
        if not isinstance(scheduler, distributed.Client):
            client = stack.enter_context(_connect(cast(str, scheduler)))
        _require_gpcal(client)
        client.register_plugin(StudyHolder(study), name=name)
        stack.callback(_forget, client, name)
        futures = {client.submit(_run, name, *trial, pure=False): trial for trial in trials}
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                yield future.result()
            except distributed.KilledWorker as error:  # it took down several workers in turn
                yield futures[future], failure(error)


def _connect(address: str) -> "Client":
    try:
        return distributed.Client(address, set_as_default=False)
    except (OSError, TypeError, ValueError) as error:
        raise ConnectionError(
            f"No Dask scheduler answers at {address!r} ({error}). Start one with `dask scheduler` "
            "and pass the address that it prints."
        ) from error


def _require_gpcal(client: "Client") -> None:
    def has_gpcal() -> bool:  # An inner function travels by value, and so needs no gpcal.
        return find_spec("gpcal") is not None

    found = {"the scheduler": client.run_on_scheduler(has_gpcal), **client.run(has_gpcal)}
    if lacking := [name for name, has_it in found.items() if not has_it]:
        raise ImportError(
            f"gpcal is not installed on {', '.join(lacking)}. Install it on Dask's scheduler and "
            "on every worker, since all of them unpickle the tasks."
        )


def _forget(client: "Client", name: str) -> None:
    with suppress(OSError):  # a cluster that is gone holds nothing
        client.unregister_worker_plugin(name)


def _run(name: str, *trial: Any) -> tuple[Trial, Outcome]:
    return run_trial(distributed.get_worker().plugins[name].study, Trial(*trial))
