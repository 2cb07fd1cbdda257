"""Excel workbooks. A sheet holds about a million rows at most, so it is read whole."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from crossbandit.errors import InputError, needs_extra
from crossbandit.tables.arrays import from_values, spell
from crossbandit.tables.layout import SAMPLE_ROWS, find_header, may_be_data, refuse_totals
from crossbandit.tables.part import Chunk, Dialect, Part

Rows = list[list[Any]]


def _cells(path: Path, *, results: bool) -> dict[str, Rows]:
    """Each sheet's cells, with formulas as they were typed or as their saved results."""
    with needs_extra("excel"):
        import openpyxl

    sheets = {}
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # they concern styles, not cells
        try:
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=results).worksheets:
                sheet.reset_dimensions()  # some programs record too small a range, which would hide rows
                sheets[sheet.title] = [
                    ["" if cell.value is None and cell.data_type == "str" else cell.value for cell in row]
                    for row in sheet.rows
                ]
        except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise
            raise InputError(f"cannot read {path} as an xlsx workbook: {error}") from None
    return sheets


def _is_formula(cell: object) -> bool:
    return cell.startswith("=") if isinstance(cell, str) else type(cell).__name__.endswith("Formula")


def _sheets(path: Path) -> dict[str, Rows]:
    """Each sheet's values. A formula with no saved result stays a formula, so that it cannot pass for an empty cell."""
    typed = _cells(path, results=False)
    if not any(_is_formula(cell) for rows in typed.values() for row in rows for cell in row):
        return typed
    return {
        title: [
            [formula if result is None else result for formula, result in zip(*pair, strict=True)]
            for pair in zip(typed[title], rows, strict=True)
        ]
        for title, rows in _cells(path, results=True).items()
    }


class Workbook(Part):
    def __init__(self, path: Path, dialect: Dialect) -> None:
        sheets = _sheets(path)
        headers = {
            title: header
            for title, rows in sheets.items()
            if (header := find_header([[spell(cell) for cell in row] for row in rows[:SAMPLE_ROWS]]))
        }
        titles = [title for title, header in headers.items() if header.familiar] or list(headers)
        if not titles:
            raise InputError(f"{path} is empty")
        if len(titles) > 1:
            raise InputError(
                f"{path} has a table on several sheets ({', '.join(map(repr, titles))}): save each as its own file"
            )
        self.name = f"{path}, sheet {titles[0]!r}" if len(sheets) > 1 else str(path)
        rows, top = sheets[titles[0]], -1 if dialect.header else headers[titles[0]].position
        names = dialect.header or [spell(cell) for cell in rows[top]]
        self.header_may_be_data = may_be_data(names)
        kept = [i for i in range(top + 1, len(rows)) if any(spell(cell).strip() for cell in rows[i])]
        if kept:
            refuse_totals([spell(cell) for cell in rows[kept[-1]]], self.where(kept[-1] + 1))
        names += [""] * (max((len(rows[i]) for i in kept), default=0) - len(names))
        self.columns = [
            from_values([rows[i][j] if j < len(rows[i]) else None for i in kept]) for j in range(len(names))
        ]
        self.rows = np.array(kept, dtype=np.int64) + 1
        self.schema = pa.schema([(name, column.type) for name, column in zip(names, self.columns, strict=True)])

    def chunks(self, wanted: Sequence[int]) -> Iterator[Chunk]:
        yield Chunk([self.columns[i] for i in wanted], self.rows)
