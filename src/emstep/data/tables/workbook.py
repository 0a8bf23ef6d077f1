"""Reading one sheet of a workbook. Its rows are laid out and sifted like those of a text file."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from emstep.data.cells import CellRules, label_key
from emstep.data.opening import LocalFile
from emstep.data.tables.body import Body
from emstep.data.tables.grid import Grid, TextRow, TextRows, check_width
from emstep.data.tables.layout import find_layout
from emstep.data.tables.options import TableOptions
from emstep.data.tables.rows import is_plain
from emstep.data.tables.sheet import HEAD_ROWS, Sheet, collect
from emstep.data.tables.store import batch_length, cut
from emstep.errors import InputError

LONGEST_COVER = 10  # rows; a longer single column of text is taken for a table
MOST_CELLS = 100_000_000  # a sheet is held in memory


def read_workbook(file: LocalFile, options: TableOptions) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    source = file.source
    try:
        with file.path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            names = [sheet.name for sheet in sheets]
            visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
            wanted = visible if options.sheet is None else [_find_sheet(names, options.sheet, source)]
            grids = (book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted)
            grid = _first_table(grids)
            if grid is None or grid.start is None:
                raise InputError(f"{source} is empty" if options.sheet is None else f"{source}: that sheet is empty")
            if grid.height * grid.width > MOST_CELLS:
                raise InputError(f"{source} is over the limit of {MOST_CELLS:,} cells for a sheet; save it as CSV")
            name, cells = grid.name, grid.to_python()
            numbered = [row for row in enumerate(cells, grid.start[0] + 1) if row[0] > (options.skip or 0)]
    except CalamineError as error:
        raise InputError(f"{source} is not a workbook that can be read; is it damaged? {error}") from error
    sheet = _read_grid(numbered, options, f"{source}, sheet {name!r}" if len(names) > 1 else source)
    if options.sheet is None and len(names) > 1:
        sheet.notes.append(f"did not read {', '.join(repr(n) for n in names if n != name)}; choose with --sheet")
    return sheet


def _first_table(grids: Iterable[Any]) -> Any:
    """The first sheet with cells, passing over a cover sheet (a few lines of text) if a table follows."""
    cover = None
    for grid in grids:
        if (
            grid.width > 1
            or grid.height > LONGEST_COVER
            or any(isinstance(cell, (int, float)) for (cell,) in grid.to_python())
        ):
            return grid
        if cover is None and grid.height:
            cover = grid
    return cover


def _find_sheet(names: Sequence[str], wanted: str, source: str) -> str:
    """By name, or else by number from 1."""
    known = {str(i): name for i, name in enumerate(names, 1)} | {label_key(name): name for name in names}
    if label_key(wanted) not in known:
        raise InputError(f"{source} has no sheet {wanted!r}; it has {', '.join(map(repr, names))}")
    return known[label_key(wanted)]


def _read_grid(rows: Sequence[Any], options: TableOptions, source: str) -> Sheet:
    """Rows of typed values. True numbers are spelled with the decimal mark that the text cells use."""
    texts = [value for _, values in rows[:HEAD_ROWS] for value in values if isinstance(value, str)]
    rules = CellRules.of(texts, options.decimal, options.na)

    def spell(value: Any) -> str:
        if isinstance(value, float):
            return repr(value).removesuffix(".0").replace(".", rules.decimal)
        return str(value).upper() if isinstance(value, bool) else str(value).replace("\0", "")

    width = len(rows[0][1]) if rows else 1
    check_width(width)
    head: list[TextRow] = []
    batches, n_plain = [], 0
    for some in cut(len(rows), batch_length(width)):
        spelled = [TextRow(line, list(map(spell, values))) for line, values in rows[some]]
        batches.append(
            TextRows(Grid.of([row.cells for row in spelled], width), np.array([row.line for row in spelled]), {})
        )
        for row in spelled:
            if n_plain < HEAD_ROWS:
                head.append(row)
                n_plain += is_plain(row.cells)
    body = Body(find_layout(head, options, source, rules), source, "row", options.keep_empty)
    return collect(body, ((batch, body.numbers(batch)) for batch in batches), lambda: batches, len(rows))
