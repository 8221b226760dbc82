"""Keep text from running as a formula when a spreadsheet opens a CSV file."""

import re
from typing import Any

# A signed number is harmless, also with a decimal comma, an exponent or a percent sign.
FORMULA = re.compile(r"\s*(?![+-](?:[\d.,' ]+(?:[eE][+-]?\d+)? ?%?|inf)$)[=+@-].", re.DOTALL)


def inert(cell: Any) -> Any:
    """The cell, after an apostrophe if a spreadsheet would run it."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell
