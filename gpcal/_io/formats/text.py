"""Lines of text from bytes in an encoding that nobody wrote down."""

import codecs
import re
from collections.abc import Iterator
from io import TextIOWrapper
from typing import IO

from gpcal._io.table import MAX_LINE, FileError

MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
UNDECODED = re.compile("[\udc80-\udcff]")
FALLBACK_NOTE = "read as Windows-1252; pass --encoding if names look wrong"
REMEDY = "Name its encoding with --encoding, or save it as UTF-8."


def read_lines(file: IO[bytes], encoding: str | None, notes: list[str]) -> Iterator[str]:
    """Each line from the start of `file`, with its ending."""
    file.seek(0)
    chosen = encoding or _detect(file.read(1024))
    file.seek(0)
    try:
        text = TextIOWrapper(file, chosen, "surrogateescape", newline="")
    except LookupError:
        raise FileError(f"there is no encoding {encoding!r}. Try utf-8 or cp1250.") from None
    number = 0
    try:
        while line := text.readline(MAX_LINE + 1):
            number += 1
            if len(line) > MAX_LINE:
                raise FileError(
                    f"it is over the limit of {MAX_LINE:,} characters. Put each example on its "
                    "own line.",
                    number,
                )
            if "\0" in line:
                raise FileError(f"it holds zero bytes, so it is not text. {REMEDY}", number)
            if not line.isascii() and UNDECODED.search(line):
                line = line.encode(chosen, "surrogateescape").decode(encoding or "cp1252")
                if FALLBACK_NOTE not in notes:
                    notes.append(FALLBACK_NOTE)
            yield line.removeprefix("\ufeff")
    except UnicodeError:
        raise FileError(f"it is not {chosen} text. {REMEDY}", number or 1) from None
    finally:
        if not file.closed:
            text.detach()


def _detect(start: bytes) -> str:
    for mark, encoding in MARKS.items():
        if start.startswith(mark):
            return encoding
    even, odd = start[::2].count(0), start[1::2].count(0)
    if abs(even - odd) > len(start) / 4:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"
