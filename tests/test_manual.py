"""The README and the manual: their commands are valid, run where they need no outside data, and their links lead on."""

import re
import shlex
from itertools import pairwise
from pathlib import Path

import pytest
import yaml
from documented import OUTSIDE, accept_only, commands_in, make_footage, run_line
from helpers import ROOT, python, require_backbone

import pura

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("pretrained/*.md"))]


def name_of(page):
    return str(page.relative_to(ROOT))


def test_every_command_is_accepted(pura_command, monkeypatch):
    accept_only(monkeypatch)
    lines = [line for page in PAGES for line in commands_in(page) if "--plugin" not in line]
    assert len(lines) > 40
    for line in lines:
        run_line(line, pura_command)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.stem != "tutorial" and not all(map(OUTSIDE.search, commands_in(page)))],
    ids=name_of,
)
def test_the_commands_that_need_no_outside_data_run(pura_command, page):
    make_footage()
    for line in commands_in(page):
        if not OUTSIDE.search(line):
            if " base " in line:
                require_backbone()
            words = shlex.split(line, comments=True)[1:]
            assert pura_command(*words).out, line
            for flag, value in pairwise(words):
                if flag in ("--results_dir", "--json", "--report"):
                    written = [path for path in (Path(value), *Path(value).rglob("[!.]*")) if path.is_file()]
                    assert any(path.stat().st_size for path in written), line


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_leads_to_a_file_and_its_heading(page):
    for path, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], anchor


def test_the_site_builds_without_a_warning(tmp_path):
    python("-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path / "site", cwd=ROOT)
    assert "Makes <code>module</code> adapt" in (tmp_path / "site" / "docs" / "api.html").read_text()


def test_the_version_is_the_same_everywhere(pura_command):
    assert pura_command("--version").out.strip() == pura.__version__
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == pura.__version__
    assert re.search("^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1] == pura.__version__
