"""The timeline as terminal text, with the conclusion last."""

from collections.abc import Iterator

from rich.cells import cell_len
from rich.text import Text

from ci_gen.report.results.terminal import to_string
from ci_gen.report.results.words import clip
from ci_gen.report.timeline.analysis import Timeline, conclusion
from ci_gen.report.timeline.tables import Table, figures, tables

ROWS_SHOWN, CELL_WIDTH, PARAGRAPH = 15, 70, 2000


def render(timeline: Timeline, plain: bool = False) -> str:
    return to_string(_report(timeline), plain)


def _report(timeline: Timeline) -> Iterator[Text]:
    for name, value, meaning in figures(timeline):
        yield Text.assemble(f"{name:14}", (f"{value:>8}", "bold"), (f"  {meaning}", "dim"))
    for table in tables(timeline):
        yield Text()
        yield from _table(table)
    yield Text()
    yield from (Text(f"! {clip(note, PARAGRAPH)}", "yellow") for note in timeline.notes)
    yield Text(clip(conclusion(timeline), PARAGRAPH), "bold")


def _table(table: Table) -> Iterator[Text]:
    rows = [[clip(cell, CELL_WIDTH) for cell in row] for row in (table.head, *table.rows[:ROWS_SHOWN])]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    yield Text(table.title, "bold")
    for number, row in enumerate(rows):
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [cell + pads[i] if i < table.text_columns else pads[i] + cell for i, cell in enumerate(row)]
        # The bar keeps Actions from taking a name for a `::` command.
        yield Text.assemble(("│ ", "dim"), ("  ".join(cells), "" if number else "dim"))
    if len(table.rows) > ROWS_SHOWN:
        yield Text(f"│ … and {len(table.rows) - ROWS_SHOWN:,} more; -o FILE.html has them all", "dim")
