"""Lines of text from bytes."""

from collections.abc import Iterator
from functools import partial
from io import TextIOWrapper
from typing import IO

from charset_normalizer import from_bytes

from gpcal._io.table import MAX_LINE, FileError

ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_be", "utf_16_le", "utf_32", "cp1252"]
SAMPLE_BYTES = 2**26
REMEDY = "Name its encoding with --encoding, or save it as UTF-8."


def find_encoding(file: IO[bytes]) -> str:
    sample = file.read(SAMPLE_BYTES)
    while sample[-1:] > b"\x7f" and (more := file.read(4)):  # End it after a whole character.
        sample += more
    best = from_bytes(sample, cp_isolation=ENCODINGS, threshold=1.0).best()
    return "utf_8" if best is None or best.encoding == "ascii" else best.encoding


def read_lines(file: IO[bytes], encoding: str, limit: int = MAX_LINE) -> Iterator[tuple[int, str]]:
    """Each line from the start of `file`, with its number and its ending."""
    file.seek(0)
    try:
        text = TextIOWrapper(file, encoding, newline="")
    except LookupError:
        raise FileError(f"there is no encoding {encoding!r}. Try utf-8 or cp1250.") from None
    try:
        for number, line in enumerate(iter(partial(text.readline, limit + 1), ""), 1):
            if len(line) > limit:
                cause = f"it is over the limit of {limit:,} characters."
                raise FileError(f"{cause} Put each example on its own line.", number)
            if "\0" in line:
                raise FileError(f"it holds zero bytes, so it is not text. {REMEDY}", number)
            yield number, line.removeprefix("\ufeff")
    except UnicodeError:
        raise FileError(f"it is not text in {encoding}. {REMEDY}") from None
    finally:
        if not file.closed:
            text.detach()
