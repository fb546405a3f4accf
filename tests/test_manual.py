"""The README and the manual: their commands are valid, run where they need no outside data, and their links lead on."""

import re
import shlex

import pytest
from documented import OUTSIDE, accept_only, commands_in, make_footage, run_line
from helpers import ROOT, require_backbone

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
    "page", [page for page in PAGES if not all(map(OUTSIDE.search, commands_in(page)))], ids=name_of
)
def test_the_commands_that_need_no_outside_data_run(pura_command, page):
    make_footage()
    for line in commands_in(page):
        if not OUTSIDE.search(line):
            if " base " in line:
                require_backbone()
            assert pura_command(*shlex.split(line, comments=True)[1:]).out, line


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
