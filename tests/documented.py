"""Reading the commands out of a manual's page, and running them."""

import importlib
import re
import shlex
from pathlib import Path

from helpers import video_of

import pura_train.cli
from pura.cli.main import COMMANDS
from pura.datasets.synthetic import write_sequence

SCRIPTS = {"analysis_results": "analyze", "export_results": "export", "video_demo": "track", "visualize": "show"}
SCRIPTS |= {"profile_model": "profile", "create_default_local_file": "paths"}
# What stands for a user's own data, weights or code; and what takes long and has its own tests: review and ONNX.
OUTSIDE = re.compile(
    r" /data\b|output/demo|\b[A-Z_]{3,}\b|my_|results/(ours|theirs)|--plugin|--tracker |^pura (classify|review)|onnx"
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


def accept_only(monkeypatch):
    """Commands then check their arguments, and do nothing."""
    for name in COMMANDS:
        monkeypatch.setattr(importlib.import_module(f"pura.cli.{name}"), "run", lambda arguments: None)
    monkeypatch.setattr(pura_train.cli, "_train", lambda arguments, argv: None)


def run_line(line, pura_command):
    program, *words = shlex.split(line, comments=True)
    if program == "pura-train":
        assert pura_train.cli.main(words) == 0
    else:
        pura_command(*words)


def make_footage():
    """The `clips`, `day.mp4` and `heat.mp4` of the examples."""
    write_sequence(street := Path("clips/street"), 4)
    for stream, name in (("visible", "day.mp4"), ("infrared", "heat.mp4")):
        video_of(street / stream, Path(name), scale=2)
