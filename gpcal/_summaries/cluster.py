"""Work on a Dask cluster: connect to it, and merge the summaries of parts on its workers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

from gpcal._utils.messages import require

if TYPE_CHECKING:
    from dask.delayed import Delayed
    from distributed import Client

MERGED_AT_ONCE = 4  # summaries, which one worker must hold together


class Mergeable(Protocol):
    def merged(self, other: Self, /) -> Self: ...


Summary = TypeVar("Summary", bound=Mergeable)


def merged(*summaries: Summary) -> Summary:
    return reduce(lambda first, second: first.merged(second), summaries)


def merged_on_workers(summaries: Sequence["Delayed"]) -> "Delayed":
    """Return the task that merges them, in their order and a few at a time."""
    from dask import delayed

    while len(summaries) > 1:
        starts = range(0, len(summaries), MERGED_AT_ONCE)
        summaries = [delayed(merged)(*summaries[i : i + MERGED_AT_ONCE]) for i in starts]
    return summaries[0]


@contextmanager
def connected(scheduler: "Client | str") -> Iterator["Client"]:
    """`scheduler` is an address or a client, which stays open."""
    distributed = require("distributed", "dask")
    client: Any = scheduler
    if not isinstance(scheduler, distributed.Client):
        try:
            client = distributed.Client(scheduler, set_as_default=False)
        except (OSError, TypeError, ValueError) as error:
            raise ConnectionError(
                f"No Dask scheduler answers at {scheduler!r} ({error}). Start one with `dask "
                "scheduler` and pass the address that it prints."
            ) from error
    try:
        _require_gpcal(client)
        yield client
    finally:
        if client is not scheduler:
            client.close()


def _require_gpcal(client: "Client") -> None:
    def has_gpcal() -> bool:  # An inner function travels by value, and so needs no gpcal.
        return find_spec("gpcal") is not None

    found = {"the scheduler": client.run_on_scheduler(has_gpcal), **client.run(has_gpcal)}
    if lacking := [name for name, has_it in found.items() if not has_it]:
        raise ImportError(
            f"gpcal is not installed on {', '.join(lacking)}. Install it on Dask's scheduler and "
            "on every worker, since all of them unpickle the tasks."
        )
