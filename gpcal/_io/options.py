"""What a user can say about a file."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class FileOptions:
    """Each field is the command-line option of that name; None means "work it out"."""

    scores: Sequence[str] | None = None
    kind: str | None = None
    label: str | None = None
    labels: str | None = None
    key: str | None = None
    classes: Sequence[str] | None = None
    predicted: str | None = None
    weight: str | None = None
    group: str | None = None
    by: Sequence[str] | None = None
    split: str | None = None
    encoding: str | None = None
    sheet: str | None = None
