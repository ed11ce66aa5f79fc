"""The report as one HTML page."""

from html import escape
from itertools import islice

from ci_gen.report.bench import plots, view
from ci_gen.report.bench.compare import FAILING, Report
from ci_gen.report.page import page
from ci_gen.runtime.core.console import printable

MAX_PLOTS = 30
TONES = {
    **dict.fromkeys((*FAILING, "failed"), "bad"),
    **dict.fromkeys(("faster", "passed"), "good"),
    "inconclusive": "warn",
}
STYLE = """
.outcome { font-size: 1.15rem; font-weight: 600 } h3 { font-size: 1rem } figure { margin: 1rem 0 }
figure.scan { display: inline-block; margin-right: 1rem } figcaption { color: #59636e; font-size: 13px }
.scroll { overflow-x: auto } .number { white-space: nowrap } td, th { padding: .15rem .7rem }
.branch { font-family: ui-monospace, monospace; white-space: pre; color: #8c959f } li, h2 { overflow-wrap: anywhere }
td:first-child { overflow-wrap: anywhere; min-width: 16rem } tr.bad { font-weight: 600 }
"""


def as_html(report: Report, depth: int | None = None) -> str:
    out = [f'<p class="outcome {TONES[report.outcome]}">{escape(view.headline(report))}</p>']
    out += ["<ul>", *(f"<li>{escape(line)}</li>" for line in view.findings(report)), "</ul>"]
    out.append(f'<p class="muted">{escape(view.method(report))}</p>')
    room = MAX_PLOTS
    for benchmark in sorted(report.benchmarks, key=lambda each: not each.failed):
        out.append(f"<h2>{escape(printable(benchmark.pair.title))}</h2><p>{escape(view.caption(benchmark))}</p>")
        for table in view.tables(benchmark, depth):
            figures = list(islice(plots.figures(table.rows, report.options.min_effect), room))
            room -= len(figures)
            out += [f"<h3>{escape(table.title)}</h3>", *figures, _table(table)]
    if not room:
        out.append(f'<p class="muted">A page has at most {MAX_PLOTS} plots. The tables are complete.</p>')
    return page("Benchmarks", "\n".join(out), STYLE)


def _table(table: view.Table) -> str:
    head = "".join(f'<th class="number">{name}</th>' for name in table.columns[:-1])
    out = [f'<div class="scroll"><table><tr><th>{table.subject}</th>{head}<th>verdict</th></tr>']
    for line in table.lines:
        *numbers, verdict = line.cells
        cells = "".join(f'<td class="number">{escape(cell)}</td>' for cell in numbers)
        note = f' <span class="muted">{escape(line.note)}</span>' if line.note else ""
        name = f'<span class="branch">{line.branch}</span>{escape(line.name)}'
        out.append(f'<tr class="{TONES.get(verdict, "")}"><td>{name}</td>{cells}<td>{verdict}{note}</td></tr>')
    return "\n".join([*out, "</table></div>"])
