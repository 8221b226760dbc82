"""Write files safely: whole or not at all, and with no cell that a spreadsheet would run."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]


@contextmanager
def write_atomically(path: PathLike, like: PathLike | None = None) -> Iterator[BinaryIO]:
    """Open a new file that takes the place of `path` only if the block ends without an error.

    It gets the owner and the permissions of the file that it replaces, or of the one it is `like`.
    """
    target = Path(os.path.realpath(path))
    model = target if like is None else Path(like)
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.part")
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # A device has no old content.
            with open(path, "wb") as device:
                yield device
            return
        mode = model.stat().st_mode & 0o777 if model.exists() else 0o666
        with open(draft, "xb", opener=partial(os.open, mode=mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if model.exists():
            _copy_owner(model, draft)
            shutil.copymode(model, draft)  # The umask may have narrowed it.
        os.replace(draft, target)
    except OSError as error:
        if error.errno and error.filename in (None, draft, str(draft)):
            error.filename = os.fspath(path)
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


def _copy_owner(source: Path, target: Path) -> None:
    """Only root may give a file away, but any user may keep it in one of their groups."""
    status = source.stat()
    for user, group in [(-1, status.st_gid), (status.st_uid, -1)] if hasattr(os, "chown") else []:
        with suppress(OSError):
            os.chown(target, user, group)


# After a sign or an @, only a function call or a link to a program or a sheet can do anything.
# Python and Arrow read this pattern alike.
FORMULA = r"(?s)^\s*(=.|[+@-].*([A-Za-z][\w.]*\s*\(|\||\S![\w$]))"


def inert(cell: object) -> object:
    """Return the cell, after an apostrophe if a spreadsheet would run it."""
    return f"'{cell}" if isinstance(cell, str) and re.match(FORMULA, cell) else cell
