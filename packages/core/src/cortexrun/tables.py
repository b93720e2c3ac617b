"""Reading users' tables of cells, and writing tables that are safe to open in a spreadsheet."""

from __future__ import annotations

import csv
import hashlib
import io
import re
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

from cortexrun.errors import InputError
from cortexrun.files import read_bytes
from cortexrun.lazy import np, pd

MAX_BYTES = 100 * 2**20
MAX_ROWS = 1_000_000
_SUMMARY_ROWS = 4  # at the end, where a sum or a mean is looked for
_MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}
_NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf)")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_SUMMARY = re.compile(
    r"(grand )?(totals?|sum|mean|average|avg|median|sd|std|stdev|sem|count)( ?[:±(+/].*)?|n ?[:=].*"
)
_KEPT = dict.fromkeys(("", "true", "1", "yes"), True) | dict.fromkeys(("false", "0", "no"), False)
_FORMULA = r"^(?='*[=+\-@\t\r])"

Range = tuple[float, float]


@dataclass(frozen=True)
class Cells:
    """A user's own cells: `columns` holds float arrays (cells,), NaN where a value is absent."""

    path: Path
    columns: dict[str, np.ndarray]

    @property
    def fingerprint(self) -> str:
        """A short checksum of the numbers, whatever the file's name, spelling or row order."""
        rows = np.column_stack([self.columns[name] for name in sorted(self.columns)])
        text = repr((sorted(self.columns), sorted(map(repr, rows.tolist()))))
        return hashlib.sha256(text.encode()).hexdigest()[:8]


def read_cells(
    path: Path, known: Collection[str], ranges: Mapping[str, Range] | None = None
) -> Cells:
    """Read the `known` columns that a CSV file has, a row per cell, as a spreadsheet may save it.

    Rows that a `kept` column marks false are left out, so a run's units.csv serves as a table.
    `ranges` gives the lowest and highest value that a column can have.
    """
    return _cells(path, read_bytes(path, MAX_BYTES), tuple(known), tuple((ranges or {}).items()))


@dataclass(frozen=True)
class Columns:
    """Some columns of a user's table, as text. `lines` gives where each row is in the file."""

    path: Path
    lines: list[int]
    entries: dict[str, list[str]]
    continental: bool
    others: list[str]
    """The headings of the columns that were not read."""

    def __contains__(self, name: str) -> bool:
        return name in self.entries

    def numbers(self, name: str) -> np.ndarray:
        """Return a column as floats, NaN where a value is absent."""
        entries = dict(zip(self.lines, self.entries[name], strict=True))
        continental = self.continental or any("," in x for x in entries.values())
        return _numbers(self.path, name, entries, continental=continental)

    def labels(self, name: str) -> np.ndarray:
        """Return a column of names, none of which may be absent. 3.0 is spelt 3."""
        places, given = pd.factorize(np.array(self.entries[name], object))
        if absent := [x for x in given if x.lower() in _MISSING - {"none"}]:
            line = self.lines[self.entries[name].index(absent[0])]
            raise InputError(f"{self.path}, line {line}, has no {name}. Fill it in, or remove it.")
        return np.array([re.sub(r"^(\d+)[.,]0+$", r"\1", x) for x in given], object)[places]


def read_columns(
    path: Path, known: Mapping[str, Collection[str]], max_rows: int = MAX_ROWS
) -> Columns:
    """Read the `known` columns that a CSV file has, each under any of its spellings."""
    text = read_bytes(path, MAX_BYTES * max_rows // MAX_ROWS).decode("utf-8-sig", errors="replace")
    meanings = {spelling: name for name, spellings in known.items() for spelling in spellings}
    delimiter, top, titles = _header(path, text, meanings)
    header = [meanings.get(_field(title), "") for title in titles]
    if twice := next((name for name in known if header.count(name) > 1), None):
        raise InputError(f"{path} has two columns for {twice}. Remove or rename one.")
    places = {name: header.index(name) for name in known if name in header}
    others = [_field(title) for title, name in zip(titles, header, strict=True) if not name]
    continental = delimiter == ";" and len(header) > 1
    found = Columns(
        path, [], {name: [] for name in places}, continental, list(filter(None, others))
    )
    for line, row in _records(path, text, delimiter, top, titles, max_rows):
        found.lines.append(line)
        for name, place in places.items():
            found.entries[name].append(sys.intern(row[place]) if place < len(row) else "")
    if not found.lines:
        raise InputError(f"{path} has no rows under its header. Add them.")
    return found


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    _retext(table, _FORMULA, "'").to_csv(path, index=False, errors="backslashreplace")


def read_table(path: Path, text_columns: Collection[str]) -> pd.DataFrame:
    """Read back what `write_table` wrote."""
    if not path.read_bytes().strip():
        return pd.DataFrame()
    texts = {re.sub(_FORMULA, "'", name) for name in text_columns}
    table = pd.read_csv(
        path,
        dtype=dict.fromkeys(texts, str),
        keep_default_na=False,
        na_values={str(name): [""] for name in pd.read_csv(path, nrows=0) if name not in texts},
    )
    return _retext(table, "^'" + _FORMULA[1:], "")


def text_columns(table: pd.DataFrame) -> list[str]:
    """Return the names of the columns that hold only text."""
    return [str(name) for name in table if pd.api.types.infer_dtype(table[name]) == "string"]


def _retext(table: pd.DataFrame, pattern: str, replacement: str) -> pd.DataFrame:
    table = table.replace(pattern, replacement, regex=True)
    return table.rename(columns=lambda name: re.sub(pattern, replacement, str(name)))


@lru_cache(maxsize=2)  # every model and control of a sweep asks for the same table
def _cells(
    path: Path, content: bytes, known: tuple[str, ...], ranges: tuple[tuple[str, Range], ...]
) -> Cells:
    # Only names and numbers are read, so stray bytes in a column of notes do no harm.
    text = content.decode("utf-8-sig", errors="replace")
    delimiter, top, titles = _header(path, text, known)
    header = [_field(title) for title in titles]
    if twice := next((name for name in known if header.count(name) > 1), None):
        raise InputError(f"{path} has two columns called {twice}. Remove one.")
    entries: dict[str, dict[int, str]] = {name: {} for name in known if name in header}
    rows = {}
    for line, row in _records(path, text, delimiter, top, titles, MAX_ROWS):
        record = dict(zip(header, row, strict=False))
        if (kept := record.get("kept", "")).lower() not in _KEPT:
            raise InputError(f"{path}, line {line}: kept is {kept!r}. Write True or False.")
        numbers = {name: record.get(name, "") for name in entries}
        if _KEPT[kept.lower()] and any(x.lower() not in _MISSING for x in numbers.values()):
            rows[line] = row + [""] * (len(header) - len(row))
            for name, number in numbers.items():
                entries[name][line] = number
    if not rows:
        raise InputError(f"{path} has no numbers under its header. Add a row for each cell.")
    _refuse_labelled_summaries(path, rows, [i for i, x in enumerate(header) if x not in known])
    labels = {line: "" if header[0] in known else row[0] for line, row in rows.items()}
    commas = any("," in x for column in entries.values() for x in column.values())
    continental = commas or (delimiter == ";" and len(header) > 1)
    columns = {k: _numbers(path, k, x, continental=continental) for k, x in entries.items()}
    columns = {name: values for name, values in columns.items() if not np.isnan(values).all()}
    _refuse_summaries(path, np.stack(list(columns.values()), axis=1), labels)
    for name, (low, high) in ranges:
        for line, value in zip(labels, columns.get(name, ()), strict=False):
            if value < low - 1e-6 or value > high + 1e-6:
                raise InputError(
                    f"{path}, line {line}: {name} is {value:g}, outside {low:g} to {high:g}. "
                    "Check its units or, if it stands for a missing value, leave it empty."
                )
    for values in columns.values():
        values.flags.writeable = False
    return Cells(path, columns)


def _field(title: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", title.lower()).strip("_")


def _rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with the line on which it begins."""
    lines = io.StringIO(text, newline=None)
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    try:
        for row in reader:
            yield line, [cell.strip() for cell in row]
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Save it again as CSV.") from error


def _header(path: Path, text: str, known: Collection[str]) -> tuple[str, int, list[str]]:
    """Return the delimiter that finds most known columns, and the header's line and cells."""
    found, head = [], text[: csv.field_size_limit()]
    for delimiter in ";\t,":
        for line, row in _rows(path, head, delimiter):
            if count := len({*map(_field, row)} & {*known}):
                found.append(((count, len(row)), (delimiter, line, row)))
                break
    if not found:
        raise InputError(
            f"{path} has none of the columns {', '.join(known)}. Name yours so, "
            "and save it as CSV in UTF-8."
        )
    return max(found, key=lambda reading: reading[0])[1]


def _records(
    path: Path, text: str, delimiter: str, top: int, titles: list[str], most: int
) -> Iterator[tuple[int, list[str]]]:
    """Yield the rows below the header that could be cells."""
    for line, row in _rows(path, text, delimiter):
        if line > most + top:
            raise InputError(f"{path} has more than the limit of {most:,} rows. Give fewer.")
        if line <= top or not any(row) or row == titles:
            continue
        if any(row[len(titles) :]):
            raise InputError(
                f"{path}, line {line}, has more values than the header has columns. "
                "If they have decimal commas, save the table with semicolons."
            )
        # A quotation mark that is not closed swallows the rows below it.
        swallowed = (part for cell in row if "\n" in cell for part in cell.split("\n")[1:])
        if any(part.count(delimiter) >= len(titles) - 1 for part in swallowed):
            raise InputError(
                f'{path}, line {line}: a quotation mark (") runs on over the rows below. Remove it.'
            )
        yield line, row


def _refuse_labelled_summaries(path: Path, rows: dict[int, list[str]], others: list[int]) -> None:
    """Refuse a row that is named as a summary. `others` are the columns that are not measures.

    A word such as SD or "average" may also be a strain or a grade, so it counts only in a row that
    has no name of its own. Where no column names the cells, it counts in the last rows, if the
    table has it only once.
    """
    words = {line: [row[i] for i in others if _is_summary(row[i])] for line, row in rows.items()}
    if not any(words.values()):
        return
    names = next((i for i in others if _identifies([row[i] for row in rows.values()])), None)
    if names is None:
        uses = Counter(word for found in words.values() for word in found)
        last = takewhile(lambda line: any(uses[x] == 1 for x in words[line]), reversed(rows))
        summaries = list(last)
    else:
        unnamed = (line for line, row in rows.items() if not row[names] or _is_summary(row[names]))
        summaries = [line for line in unnamed if words[line]]
    if line := min(summaries, default=0):
        raise InputError(
            f"{path}, line {line}, is a summary ({words[line][0]}), not a cell. Remove it or, if "
            "it is a cell, give each cell a name in the first column."
        )


def _is_summary(text: str) -> bool:
    return bool(_SUMMARY.fullmatch(text.lower()))


def _identifies(column: list[str]) -> bool:
    """Say whether a column gives most rows a name or a whole number of their own."""
    names = [text for text in column if text and not _is_summary(text)]
    measured = any(_NUMBER.fullmatch(text) and not text.isdecimal() for text in names)
    return len(set(names)) == len(names) >= len(column) / 2 and not measured


def _refuse_summaries(path: Path, values: np.ndarray, labels: dict[int, str]) -> None:
    """Refuse a row of totals or means at either end, whatever it is called.

    `values` is (rows, columns), and `labels` holds each row's first cell by its line.
    """
    lines, names, count = list(labels), list(labels.values()), len(labels)
    if count < 4:
        return
    ends = [(row, slice(row)) for row in range(max(3, count - _SUMMARY_ROWS), count)]
    for row, others in [*ends, (0, slice(1, None))]:
        nameless = not names[row] and len({*names[others]} - {""}) == len(names[others])
        if _summarises(values[row], values[others], suspect=nameless):
            raise InputError(
                f"{path}, line {lines[row]}, looks like a total or a mean of the other rows. "
                "Remove it or, if it is a cell, move it to the middle of the table."
            )


def _summarises(row: np.ndarray, others: np.ndarray, *, suspect: bool) -> bool:
    """Say whether a row holds the others' sums or means, more exactly than luck would have it."""
    luck = 0.0 if suspect else 1.0
    for value, column in zip(row, others.T, strict=True):
        column = column[np.isfinite(column)]
        if not np.isfinite(value):
            continue
        if len(column) < 3:
            return False
        digits = max(_decimals(x) for x in (value, *column[:20]))
        step = max(10.0**-digits, 1e-9 * abs(value))  # what rounding for display can hide
        # A sum may be shown with fewer digits than its terms.
        slack = max(step * len(column) ** 0.5, 10.0 ** -_decimals(value) / 2)
        if abs(value - column.sum()) <= slack:
            beyond = abs(value) > max(np.abs(column).max() + 2 * slack, 20 * slack)
            luck *= 0 if beyond else min(1, 2 * slack / (np.ptp(column) + step))
        elif abs(value - column.mean()) <= (slack := 10.0 ** -_decimals(value) / 2 + step / 2):
            luck *= min(1, 2 * slack / (column.std() + step))
        else:
            return False
    return luck < 1e-3


def _decimals(value: float) -> int:
    return max(0, -int(Decimal(repr(float(value))).normalize().as_tuple().exponent))


def _numbers(path: Path, name: str, entries: dict[int, str], *, continental: bool) -> np.ndarray:
    texts = {line: text.lower().replace("\N{MINUS SIGN}", "-") for line, text in entries.items()}
    present = {line: text for line, text in texts.items() if text not in _MISSING}
    marked = {line: text for line, text in present.items() if "," in text or "." in text}
    for line, text in present.items():
        if not _NUMBER.fullmatch(text):
            raise InputError(
                f"{path}, line {line}: {name} is {entries[line]!r}. "
                "Give a plain number, without units or thousands separators, or leave it empty."
            )
    # 1,250 is 1.25 or 1250. Only another value of the column, such as 0,5, can settle which.
    for mark in ",." if continental else ",":
        lines = [line for line, text in marked.items() if mark in text]
        if lines and all(_THOUSANDS.fullmatch(marked[line]) for line in lines):
            raise InputError(
                f"{path}, line {lines[0]}: in {name} = {entries[lines[0]]}, {mark!r} could mark "
                "decimals or thousands. Save with commas between columns and decimal points."
            )
    return np.array([float(present.get(line, "nan").replace(",", ".")) for line in texts])
