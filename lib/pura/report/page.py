"""A report folder: one self-contained page, with each of its tables and plots also as files."""

import base64
import contextlib
import html
import io
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import matplotlib
from matplotlib.figure import Figure
from matplotlib.text import Text

from pura.files import read_record, write_bytes, write_json, write_text
from pura.report.table import Table

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 76rem; margin: 2rem auto; padding: 0 1rem; color: #1c2127 }
h2 { font-size: 1.1rem; margin: 2rem 0 .4rem }
.note { background: #fff6dd; border-left: 4px solid #d9a406; padding: .4rem .8rem }
.scroll { overflow: auto; max-height: 42rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .8rem; text-align: right; white-space: nowrap; border-bottom: 1px solid #dde1e6 }
th { position: sticky; top: 0; background: #f1f3f5; cursor: pointer }
th:first-child, td:first-child { text-align: left; position: sticky; left: 0 }
th:first-child { z-index: 1 }
td:first-child { background: #fff }
.legend { color: #56606b; font-size: .9rem }
.course { display: flex; flex-wrap: wrap; gap: 1rem; align-items: flex-start }
.course img { margin: 0 }
svg { max-width: 100%; font-size: 11px }
img { max-width: 100%; margin-top: 1.5rem; vertical-align: top }
"""
_SORTING = """
for (const head of document.querySelectorAll("th")) head.onclick = () => {
  const body = head.closest("table").tBodies[0], sign = head.dataset.sign = head.dataset.sign == -1 ? 1 : -1;
  const text = row => row.cells[head.cellIndex].textContent;
  const order = (a, b) => parseFloat(text(a)) - parseFloat(text(b)) || text(a).localeCompare(text(b));
  body.append(...[...body.rows].sort((a, b) => sign * order(a, b)));
};
"""
_ON_TABLES = "The best value is bold, and the second best underlined. Click a heading to sort by it."
_LISTING = ".report.json"
_DPI, _SCREEN_DPI = 160, 76


class Markup(NamedTuple):
    """HTML whose text is escaped already."""

    text: str


Part = Table | Figure | Markup


def write_report(
    folder: Path, title: str, notes: list[str], parts: Mapping[str, Part], links: Mapping[str, str] | None = None
) -> Path:
    """`parts` are keyed by file name, in the page's order. `links` name the reports in its folders."""
    body = [f"<h1>{html.escape(title)}</h1>", *(f'<p class="note">{html.escape(note)}</p>' for note in notes)]
    links, written = links or {}, ["index.html"]
    if links:
        items = (f'<li><a href="{quote(name)}/index.html">{html.escape(text)}</a></li>' for name, text in links.items())
        body.append(f"<h2>In detail</h2><ul>{''.join(items)}</ul>")
    for name, part in parts.items():
        if isinstance(part, Table):
            write_text(folder / f"{name}.csv", part.csv())
            write_text(folder / f"{name}.tex", part.latex())
            body.append(part.html())
            written += [f"{name}.csv", f"{name}.tex"]
        elif isinstance(part, Markup):
            body.append(part.text)
        else:
            body.append(_embedded(part, folder, name))
            written += [f"{name}.png", f"{name}.pdf"]
    if any(isinstance(part, Table) for part in parts.values()):
        body += [f'<p class="legend">{_ON_TABLES}</p>', f"<script>{_SORTING}</script>"]
    head = (
        f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{html.escape(title)}</title>'
    )
    page = folder / "index.html"
    write_text(page, "\n".join(['<!doctype html><html lang="en">', head, f"<style>{_STYLE}</style>", *body, "</html>"]))
    _remove_earlier(folder, [*written, *links])
    write_json(folder / _LISTING, {"format": 1, "files": [*written, *links]})
    return page


def _remove_earlier(folder: Path, kept: list[str]) -> None:
    """What an earlier report wrote here, and nothing of the user's."""
    listed = read_record(folder / _LISTING, 1).get("files", []) if (folder / _LISTING).exists() else []
    for path in [path for path in folder.iterdir() if path.name in listed and path.name not in kept]:
        if not path.is_dir():
            path.unlink()
        elif not path.is_symlink():
            _remove_earlier(path, [])
            (path / _LISTING).unlink(missing_ok=True)
            with contextlib.suppress(OSError):
                path.rmdir()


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
