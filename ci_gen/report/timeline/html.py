"""The timeline as one HTML page: the conclusion, the figures, the Gantt chart and the tables."""

from html import escape

from ci_gen.report.page import page
from ci_gen.report.timeline import gantt
from ci_gen.report.timeline.analysis import Timeline, conclusion
from ci_gen.report.timeline.tables import Table, figures, tables
from ci_gen.runtime.core.console import printable

ROWS_OPEN = 25
STYLE = """
.conclusion { font-size: 1.1rem; padding: .7rem 1rem; border-left: 5px solid #0969da; border-radius: 4px;
  background: #ddf4ff; overflow-wrap: anywhere }
.figures { display: grid; grid-template-columns: repeat(auto-fit, minmax(13rem, 1fr)); gap: .8rem }
.figures div { border: 1px solid #d1d9e0; border-radius: 6px; padding: .6rem .9rem }
.figures b { display: block; font-size: 1.5rem } .scroll { overflow-x: auto } .number { white-space: nowrap }
summary { cursor: pointer }
"""


def render(timeline: Timeline) -> str:
    cards = (
        f'<div>{name}<b>{value}</b><small class="muted">{meaning}</small></div>'
        for name, value, meaning in figures(timeline)
    )
    body = [
        f'<p class="conclusion">{_text(conclusion(timeline))}</p>',
        f'<div class="figures">{"".join(cards)}</div>',
        *(f'<p class="warn">{_text(note)}</p>' for note in timeline.notes),
        "<h2>Jobs by runner</h2>",
        gantt.Gantt(timeline).html(),
        *map(_table, tables(timeline)),
    ]
    return page("CI timeline", "\n".join(body), STYLE + gantt.STYLE)


def _text(text: str) -> str:
    return escape(printable(text))


def _table(table: Table) -> str:
    def row(cells: tuple[str, ...], tag: str) -> str:
        kinds = [""] * table.text_columns + [' class="number"'] * len(cells)
        return f"<tr>{''.join(f'<{tag}{kinds[i]}>{_text(cell)}</{tag}>' for i, cell in enumerate(cells))}</tr>"

    rows = row(table.head, "th") + "".join(row(cells, "td") for cells in table.rows)
    content = f'<div class="scroll"><table>{rows}</table></div>'
    if len(table.rows) > ROWS_OPEN:
        content = f"<details><summary>Show all {len(table.rows):,}</summary>{content}</details>"
    return f"<h2>{table.title}</h2>{content}"
