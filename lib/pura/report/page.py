"""A report folder: one self-contained page, with each of its tables and plots also as files."""

import base64
import html
import io
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.text import Text

from pura.files import write_bytes, write_text
from pura.report.table import Table

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 76rem; margin: 2rem auto; padding: 0 1rem; color: #1c2127 }
h2 { font-size: 1.1rem; margin: 2rem 0 .4rem }
.note { background: #fff6dd; border-left: 4px solid #d9a406; padding: .4rem .8rem }
.scroll { overflow: auto; max-height: 42rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .8rem; text-align: right; white-space: nowrap; border-bottom: 1px solid #dde1e6 }
th { position: sticky; top: 0; background: #f1f3f5 }
th:first-child, td:first-child { text-align: left }
img { max-width: 100%; margin-top: 1.5rem; vertical-align: top }
"""
_DPI, _SCREEN_DPI = 160, 76


def write_report(folder: Path, title: str, notes: list[str], parts: dict[str, Table | Figure]) -> Path:
    """`parts` are keyed by file name, in the page's order. Returns the page."""
    body = [f"<h1>{html.escape(title)}</h1>", *(f'<p class="note">{html.escape(note)}</p>' for note in notes)]
    for name, part in parts.items():
        if isinstance(part, Table):
            write_text(folder / f"{name}.csv", part.csv())
            write_text(folder / f"{name}.tex", part.latex())
            body.append(part.html())
        else:
            body.append(_embedded(part, folder, name))
    head = (
        f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{html.escape(title)}</title>'
    )
    page = folder / "index.html"
    write_text(page, "\n".join(['<!doctype html><html lang="en">', head, f"<style>{_STYLE}</style>", *body, "</html>"]))
    return page


def write_figure(figure: Figure, stem: Path, dpi: float) -> bytes:
    """As a vector PDF and as a PNG, which is returned."""
    for text in figure.findobj(Text):
        text.set_parse_math(False)  # a dollar sign in a name is not mathematics
    for kind in ("pdf", "png"):
        content = io.BytesIO()
        # Publishers refuse matplotlib's default Type 3 fonts.
        with matplotlib.rc_context({"pdf.fonttype": 42}):
            figure.savefig(content, format=kind, dpi=dpi)
        write_bytes(stem.with_name(f"{stem.name}.{kind}"), content.getvalue())
    return content.getvalue()


def _embedded(figure: Figure, folder: Path, name: str) -> str:
    zoom = 1.5 if figure.get_figwidth() < 4 else 1  # what fits a paper's column is small on a screen
    source = "data:image/png;base64," + base64.b64encode(write_figure(figure, folder / name, zoom * _DPI)).decode()
    width = round(zoom * figure.get_figwidth() * _SCREEN_DPI)
    return f'<img alt="{html.escape(name.replace("_", " "))} plot" width="{width}" src="{source}">'
