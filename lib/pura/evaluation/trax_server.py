"""Serving a tracker to the VOT toolkit, over TraX."""

import contextlib
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pura.engine.scheduler import run_alone
from pura.errors import needs_extra
from pura.media.images import join_modalities, read_image
from pura.media.tables import corners_to_boxes
from pura.tracker.loop import PromptedFrame, follow
from pura.tracker.target import AnyTarget, Result
from pura.tracker.targets import Targets

_CHANNELS = {"color": ["color"], "rgbt": ["color", "ir"], "rgbd": ["color", "depth"]}


def is_started_by_toolkit() -> bool:
    """Whether the VOT toolkit has started this process."""
    return any(name.startswith("TRAX") for name in os.environ)


def ini_entry(label: str, arguments: list[str]) -> str:
    """The entry for trackers.ini. It has whole paths, since the toolkit starts it in a folder of its own."""
    _trax()
    words = [sys.executable, "-m", "pura", "trax", *map(_with_whole_path, arguments)]
    name = re.sub(r"\W+", "_", label, flags=re.ASCII)
    search_path = os.pathsep.join(filter(None, [str(Path.cwd()), os.environ.get("PYTHONPATH")]))
    entry = {
        "label": name,
        "protocol": "trax",
        "command": shlex.join(words),
        "env_PYTHONPATH": search_path,
        "timeout": "300",
    }
    return "\n".join([f"[{name}]", *(f"{key} = {value.replace('%', '%%')}" for key, value in entry.items())])


def serve(build: Callable[[], Targets], channels: str) -> None:
    """Answers the toolkit's requests until it ends the session. `channels` is `color`, `rgbt` or `rgbd`."""
    trax = _trax()
    names = _CHANNELS[channels]
    # The protocol may run over standard output, where a tracker's own prints would break it.
    with (
        contextlib.redirect_stdout(sys.stderr),
        build().taken() as target,
        trax.Server([trax.Region.RECTANGLE], [trax.Image.PATH], names, tracker_name="pura") as server,
    ):

        def requested_frames() -> Iterator[PromptedFrame]:
            while (request := server.wait()).type != trax.TraxStatus.QUIT:
                visible, *other = (read_image(Path(request.image[name].path())) for name in names)
                is_first = request.type == trax.TraxStatus.INITIALIZE
                prompts = {target: _box(request.objects[0][0], trax)} if is_first else {}
                yield PromptedFrame(join_modalities(visible, other[0] if other else None), prompts)

        def answer(results: dict[AnyTarget, Result]) -> None:
            result = results[target]
            server.status([(trax.Rectangle.create(*result.box), {"confidence": result.confidence})])

        run_alone(follow(requested_frames(), answer))


def _box(region: Any, trax: Any) -> list[float]:
    if region.type == trax.Region.POLYGON:
        return list(corners_to_boxes(np.reshape(list(region), (1, -1)))[0])
    return list(region.bounds())


def _with_whole_path(word: str) -> str:
    file, colon, name = word.partition(":")
    is_file_or_export = Path(file).is_file() or (Path(file) / "tracker.json").exists()
    is_path = is_file_or_export and not word.startswith("-")
    return f"{Path(file).resolve()}{colon}{name}" if is_path else word


def _trax() -> Any:
    try:
        import trax
    except ImportError:
        raise needs_extra("pura trax", "vot") from None
    return trax
