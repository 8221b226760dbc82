"""Keep text from running as a formula when a spreadsheet opens a CSV file."""

import re
from typing import Any

# After a sign or an @, only a function call or a link to a program or a sheet can do anything.
# Python and Arrow read this pattern alike.
FORMULA = r"(?s)^\s*(=.|[+@-].*([A-Za-z][\w.]*\s*\(|\||\S![\w$]))"


def inert(cell: Any) -> Any:
    """The cell, after an apostrophe if a spreadsheet would run it."""
    return f"'{cell}" if isinstance(cell, str) and re.match(FORMULA, cell) else cell
