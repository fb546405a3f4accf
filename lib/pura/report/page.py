"""A report folder: one self-contained page, with each of its tables and plots also as files."""

import base64
import contextlib
import io
from collections.abc import Mapping
from pathlib import Path

import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.text import Text

from pura.files import read_record, write_bytes, write_json, write_text
from pura.report.html import render
from pura.report.table import Table

_LISTING = ".report.json"
_DPI, _SCREEN_DPI = 160, 76
_LARGEST_PDF = 10**6  # bytes
_JPEG_STEPS = (88, 1), (70, 1), (50, 1), (70, 2), (50, 3)  # the quality, and by how much each side shrinks


Part = Table | Figure | Markup


def write_report(
    folder: Path, title: str, notes: list[str], parts: Mapping[str, Part], links: Mapping[str, str] | None = None
) -> Path:
    """Writes a report, and returns its page.

    Args:
        parts: By file name, in the page's order.
        links: The text of a link to each report in a folder below this one.
    """
    links = links or {}
    written = ["index.html", *links]
    body = []
    for name, part in parts.items():
        if isinstance(part, Table):
            write_text(folder / f"{name}.csv", part.csv())
            write_text(folder / f"{name}.tex", part.latex(f"{folder.resolve().name}-{name}"))
            body.append(part.html())
            written += [f"{name}.csv", f"{name}.tex"]
        elif isinstance(part, Figure):
            body.append(_embedded(part, folder, name))
            written += [f"{name}.png", f"{name}.pdf"]
        else:
            body.append(part)
    has_tables = any(isinstance(part, Table) for part in parts.values())
    page = folder / "index.html"
    write_text(page, render("page.html", title=title, notes=notes, links=links, parts=body, has_tables=has_tables))
    _remove_earlier(folder, written)
    write_json(folder / _LISTING, {"format": 1, "files": written})
    return page


def _remove_earlier(folder: Path, kept: list[str]) -> None:
    """Removes what an earlier report wrote here, and nothing of the user's."""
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
    """Writes a figure as a vector PDF and as a PNG. Returns the PNG."""
    for text in figure.findobj(Text):
        text.set_parse_math(False)  # a dollar sign in a name is not mathematics
    for kind in ("pdf", "png"):
        content = io.BytesIO()
        # Publishers refuse matplotlib's default Type 3 fonts.
        with matplotlib.rc_context({"pdf.fonttype": 42}):
            figure.savefig(content, format=kind, dpi=dpi)
        written = _small_enough(content.getvalue()) if kind == "pdf" else content.getvalue()
        write_bytes(stem.with_name(f"{stem.name}.{kind}"), written)
    return written


def _small_enough(pdf: bytes) -> bytes:
    """The PDF with its pictures as JPEGs, if it is large. matplotlib stores them without loss."""
    if len(pdf) < _LARGEST_PDF:
        return pdf
    import pypdf

    for quality, shrink in _JPEG_STEPS:
        writer = pypdf.PdfWriter(clone_from=io.BytesIO(pdf))
        for picture in writer.pages[0].images:
            if picture.image is not None:
                picture.replace(picture.image.convert("RGB").reduce(shrink), quality=quality)
        content = io.BytesIO()
        writer.write(content)
        if content.tell() < _LARGEST_PDF:
            break
    return content.getvalue()


def _embedded(figure: Figure, folder: Path, name: str) -> Markup:
    zoom = 1.5 if figure.get_figwidth() < 4 else 1  # what fits a paper's column is small on a screen
    png = base64.b64encode(write_figure(figure, folder / name, zoom * _DPI)).decode()
    width = round(zoom * figure.get_figwidth() * _SCREEN_DPI)
    return render("figure.html", name=name.replace("_", " "), width=width, png=png)
