"""Find the header among rows of cells, below any title."""

from itertools import compress, count

from gpcal._io.names import is_label_name
from gpcal._io.numbers import MISSING, holds_numbers
from gpcal._io.table import FileError, Row, Table, is_blank, rows_per_chunk

SAMPLE_ROWS, SAMPLE_COLUMNS = 60, 2000


def find_header(sample: list[Row], *, ragged: bool) -> tuple[Table, int]:
    """Return a table still without batches, and the place of its first row of data among the
    `sample`.

    `ragged` rows may leave out their last empty cells, as those of a workbook do.
    """
    if not sample:
        return Table([], iter(())), 0
    rows_per_chunk(max(len(cells) for _, cells in sample))
    texts = [["" if is_blank(cell) else str(cell).strip() for cell in cells] for _, cells in sample]
    place, is_header = _find_top(texts)
    data = texts[place + is_header :]
    if is_header:
        names = [texts[place][0].removeprefix("# "), *texts[place][1:]]  # as numpy.savetxt writes
        if not ragged and _has_row_names(names, data):
            names.insert(0, "")
        names = names[: max(map(_used_width, [names, *data]))]
    else:
        names = [f"column_{i + 1}" for i in range(_used_width(data[0]))]
    notes = [f"took the text above row {sample[place][0]} for a title"] if place else []
    return Table(names, iter(()), not is_header, notes=notes), place + is_header


def _used_width(row: list[str]) -> int:
    return max(compress(count(1), row), default=0)


def wrong_width(n_cells: int, width: int, row: int) -> FileError:
    remedy = "Fix the row, or remove it if it is not data."
    return FileError(f"it has {n_cells} cells where the table has {width} columns. {remedy}", row)


def _has_row_names(names: list[str], rows: list[list[str]]) -> bool:
    """R writes them without a heading. Unquoted decimal commas also add a cell, but repeat it."""
    longer = all(len(row) == len(names) + 1 and row[-1] for row in rows)
    return longer and len(names) > 1 and len({row[0] for row in rows}) == len(rows) > 0


def _find_top(rows: list[list[str]]) -> tuple[int, bool]:
    """Return where the table starts, and whether with a header."""
    body = rows[len(rows) // 2 :]
    numeric = [
        column
        for column in range(min(max(map(_used_width, body)), SAMPLE_COLUMNS))
        if 2 * sum(map(holds_numbers, _cells(body, column))) > len(body)
    ]
    if not numeric:
        return 0, True
    width = min(sum(map(bool, row)) for row in body)

    def is_data(row: list[str]) -> bool:
        numbers = sum(holds_numbers(row[column]) for column in numeric if column < len(row))
        return 2 * numbers >= len(numeric) and 2 * sum(map(bool, row)) > width

    def is_names(row: list[str]) -> bool:
        names = [text for text in row if text]
        enough = len(names) >= max(width - 1, min(width, 2)) or (width == 2 and not row[0])
        return enough and not all(name.lower() in MISSING for name in names[: len(numeric)])

    first = next((i for i, row in enumerate(rows) if is_data(row)), len(rows) - 1)
    candidates = [i for i in range(first + 1) if is_names(rows[i])]
    labelled = [i for i in candidates if any(map(is_label_name, rows[i][:SAMPLE_COLUMNS]))]
    if above := [i for i in candidates if i < first]:
        if labelled[-1:] == [first] and not holds_numbers(rows[first][numeric[-1]]):
            return first, True
        return next((i for i in labelled if i < first), above[-1]), True
    return first, _is_numbered_header(rows[first], rows[first + 1 :], numeric)


def _is_numbered_header(row: list[str], below: list[list[str]], numeric: list[int]) -> bool:
    """Return whether a row with numbers, such as "0,1,2,label", names the columns."""
    cells = {column: row[column] for column in numeric if column < len(row) and row[column]}
    words = [text for text in cells.values() if not holds_numbers(text)]
    fractional = [c for c in cells if not all(t.isdigit() for t in _cells(below, c))]
    if not all(cells[c].lstrip("-").isdigit() or cells[c] in words for c in fractional):
        return False
    if any(map(is_label_name, row)) or any(word.lower() not in MISSING for word in words):
        return True
    return len(fractional) > 1 and len(set(cells.values())) == len(cells)


def _cells(rows: list[list[str]], column: int) -> list[str]:
    return [row[column] for row in rows if column < len(row)]
