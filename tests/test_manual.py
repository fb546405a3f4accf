"""The README and the manual: their commands are valid, run where they need no outside data, and their links lead on."""

import importlib
import re
import shlex
from pathlib import Path

import pytest
from helpers import ROOT, require_backbone, video_of

import pura_train.cli
from pura.cli.main import COMMANDS
from pura.data.synthetic import write_sequence

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("pretrained/*.md"))]
SCRIPTS = {"analysis_results": "analyze", "export_results": "export", "video_demo": "track", "visualize": "show"}
# What stands for a user's own data, weights or code; and what takes long and has its own tests: review and ONNX.
OUTSIDE = re.compile(
    r"/data\b|\b[A-Z_]{3,}\b|my_|results/(ours|theirs)|--plugin|--tracker |^pura (classify|review)|onnx"
)


def commands_in(page):
    for block in re.findall(r"```bash\n(.*?)```", page.read_text(), re.DOTALL):
        variables = dict(re.findall(r'^(\w+)="(.*)"$', block, re.MULTILINE))
        for line in block.replace("\\\n", " ").splitlines():
            line = re.sub(r"^python tracking/(\w+)\.py", lambda found: f"pura {SCRIPTS.get(found[1], found[1])}", line)
            if line.startswith(("pura ", "pura-train ")):
                for name, value in variables.items():
                    line = line.replace(f"${name}", value)
                yield line.replace("pura train", "pura-train")


def name_of(page):
    return str(page.relative_to(ROOT))


def test_every_command_is_accepted(pura_command, monkeypatch):
    for name in COMMANDS:
        monkeypatch.setattr(importlib.import_module(f"pura.cli.{name}"), "run", lambda arguments: None)
    monkeypatch.setattr(pura_train.cli, "_train", lambda arguments, argv: None)
    lines = [line for page in PAGES for line in commands_in(page) if "--plugin" not in line]
    assert len(lines) > 40
    for program, *words in (shlex.split(line, comments=True) for line in lines):
        assert not pura_train.cli.main(words) if program == "pura-train" else pura_command(*words)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if not all(map(OUTSIDE.search, commands_in(page)))], ids=name_of
)
def test_the_commands_that_need_no_outside_data_run(pura_command, page):
    write_sequence(street := Path("clips/street"), 4)
    for stream, name in (("visible", "day.mp4"), ("infrared", "heat.mp4")):
        video_of(street / stream, Path(name), scale=2)
    for line in commands_in(page):
        if not OUTSIDE.search(line):
            if " base " in line:
                require_backbone()
            assert pura_command(*shlex.split(line, comments=True)[1:]).out, line


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_leads_to_a_file_and_its_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], anchor
