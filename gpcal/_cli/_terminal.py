"""The process around a command: what reaches its terminal, and how it is stopped."""

import re
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# Control characters, and those that reorder the text around them.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """Names come from users' files, and must not steer the terminal."""
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """Turn a request to stop into an exit, so that unfinished files are removed."""
    is_main = threading.current_thread() is threading.main_thread()
    with ExitStack() as stack:
        for number in (getattr(signal, name, None) for name in ("SIGTERM", "SIGHUP")):
            if number and is_main and signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, lambda number, _: sys.exit(128 + number))
                stack.callback(signal.signal, number, signal.SIG_DFL)
        yield
