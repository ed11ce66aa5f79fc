"""The frame that every HTML report shares: one file, no scripts, nothing fetched."""

from html import escape

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1f2328; background: #fff; max-width: 72rem; margin: 2rem auto;
  padding: 0 1rem }
h1 { font-size: 1.6rem } h2 { font-size: 1.2rem; margin-top: 2rem }
table { border-collapse: collapse } th, td { padding: .3rem .7rem; text-align: left; border-bottom: 1px solid #d1d9e0 }
.number { text-align: right; font-variant-numeric: tabular-nums }
pre { background: #f6f8fa; padding: .7rem; overflow-x: auto; font-size: 13px } svg { max-width: 100%; height: auto }
.good { color: #1a7f37 } .bad { color: #cf222e } .warn { color: #9a6700 } .muted { color: #59636e }
"""


def page(title: str, body: str, style: str = "") -> str:
    """A whole page. `title` is text; `body` is HTML that the caller has escaped."""
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{STYLE}{style}</style></head>\n"
        f"<body><h1>{escape(title)}</h1>\n{body}\n</body></html>\n"
    )
