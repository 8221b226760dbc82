"""Lines of text from bytes."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from io import StringIO, TextIOWrapper
from itertools import chain
from typing import IO, Any

from charset_normalizer import from_bytes

from gpcal._io.table import MAX_LINE, FileError

NARROW, WIDE = ["ascii", "utf_8", "cp1252"], ["utf_16", "utf_16_be", "utf_16_le", "utf_32"]
SAMPLE_BYTES, BLOCK_CHARACTERS = 2**26, 2**16
REMEDY = "Name its encoding with --encoding, or save it as UTF-8."


def find_encoding(file: IO[bytes]) -> str:
    sample = file.read(SAMPLE_BYTES)
    while sample[-1:] > b"\x7f" and (more := file.read(4)):  # End it after a whole character.
        sample += more
    # Digits have zero bytes in UTF-16, which would otherwise win on text with control characters.
    best = from_bytes(sample, cp_isolation=NARROW + WIDE * (b"\0" in sample), threshold=1.0).best()
    found = "utf_8" if best is None or best.encoding == "ascii" else best.encoding
    return "utf_8_sig" if found == "utf_8" and sample.startswith(BOM_UTF8) else found


def read_lines(file: IO[bytes], encoding: str, limit: int = MAX_LINE) -> Iterator[tuple[int, str]]:
    """Each line from the start of `file`, with its number and its ending."""
    return chain.from_iterable(_numbered_blocks(file, encoding, limit))


def _numbered_blocks(file: IO[bytes], encoding: str, limit: int) -> Iterator[Any]:
    file.seek(0)
    try:
        text, first = TextIOWrapper(file, encoding, newline=""), 1
    except LookupError:
        raise FileError(f"there is no encoding {encoding!r}. Try utf-8 or cp1250.") from None
    try:
        while block := text.read(BLOCK_CHARACTERS) + text.readline(limit + 1):
            lines = StringIO(block, newline="").readlines()
            if len(lines[-1]) > limit:
                cause = f"it is over the limit of {limit:,} characters."
                raise FileError(
                    f"{cause} Put each example on its own line.", first + len(lines) - 1
                )
            if "\0" in block:
                number = next(i for i, line in enumerate(lines, first) if "\0" in line)
                raise FileError(f"it holds zero bytes, so it is not text. {REMEDY}", number)
            if "\ufeff" in block:
                lines = [line.removeprefix("\ufeff") for line in lines]
            yield enumerate(lines, first)
            first += len(lines)
    except UnicodeError:
        raise FileError(f"it is not text in {encoding}. {REMEDY}") from None
    finally:
        if not file.closed:
            text.detach()
