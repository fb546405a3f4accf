"""The tracking loop on ONNX Runtime. Imports no torch."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pura.deploy.bundle import Bundle
from pura.engine.requests import DecidedFrame, Estimate, Search, SetOnline, Start, TemplateCrop
from pura.errors import PuraError
from pura.tracker.targets import OwnTargets
from pura.tracker.tracker import Tracker
from pura.tta.preprocessing.preprocessor import Preprocessor


@dataclass
class _Slot:
    state: dict[str, np.ndarray]
    tokens: np.ndarray = field(init=False)  # the first template's, and the online one's
    sizes: np.ndarray = field(init=False)


class OnnxEngine:
    """Runs an export's graphs, which take one search at a time."""

    def __init__(self, bundle: Bundle, threads: int, slots: int) -> None:
        try:
            import onnxruntime
        except ImportError:
            raise PuraError("an exported tracker needs ONNX Runtime; run pip install onnxruntime") from None
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or _threads_of_process()
        options.log_severity_level = 3
        settings = bundle.settings()
        self.sessions = {
            streams: [
                onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
                for path in bundle.graphs(streams)
            ]
            for streams in settings["streams"]
        }
        self.takes_any_streams = 1 in self.sessions
        self.needs_first_search: bool = settings["first_search"]
        self.normalizes_contrast: bool = settings["normalizes_contrast"]
        self.preprocessing = bundle.preprocessing()
        self.first_state = dict(np.load(bundle.state))
        self.slots = slots
        self.held = [_Slot(self.first_state) for _ in range(slots)]

    @property
    def adapter(self) -> Any:
        """The engine itself, since the adapter lies inside its graphs."""
        return self

    def signals(self) -> dict[str, float]:
        return _signals(self.held[0].state)

    def new_preprocessor(self) -> Preprocessor:
        return self.preprocessing.build_preprocessor(normalized_crops=self.normalizes_contrast)

    def updates(self, slot: int) -> int:
        return int(self.held[slot].state["updates"].max())

    def start(self, start: Start) -> None:
        held = _Slot(self.first_state if start.resets else self.held[start.slot].state)
        self.held[start.slot] = held
        self._set_both_templates(held, start.template)
        if self.needs_first_search:
            before = held.state["updates"]
            streams = tuple(range(len(start.modalities)))
            self._locate(held, Search(start.slot, start.search, streams, window=0, adapts=True))
            held.state["updates"] = before
            self._set_both_templates(held, start.template)

    def set_online(self, update: SetOnline) -> None:
        held = self.held[update.slot]
        tokens, sizes = self._embed(held, update.template)
        held.tokens[1, update.stream] = tokens[0, update.stream]
        held.sizes[1, update.stream] = sizes[0, update.stream]

    def report(self, report: DecidedFrame) -> None:
        """Does nothing: an adapter that watches frames cannot be exported."""

    def locate(self, searches: Sequence[Search]) -> list[Estimate]:
        return [self._locate(self.held[search.slot], search) for search in searches]

    def _locate(self, held: _Slot, search: Search) -> Estimate:
        streams = slice(search.streams[0], search.streams[-1] + 1)
        given = {"tokens": held.tokens[:, streams], "sizes": held.sizes[:, streams], "search": search.pixels[None]}
        given |= {"window": np.array(search.window, np.float32), **_named(held.state)}
        wanted = ["estimate", *(f"next.{name}" for name in held.state)]
        estimate, *after = self.sessions[len(search.streams)][1].run(wanted, given)
        if search.adapts:
            held.state = dict(zip(held.state, after, strict=True))
        return Estimate.from_step(estimate, _signals(held.state))

    def _set_both_templates(self, held: _Slot, template: TemplateCrop) -> None:
        tokens, sizes = self._embed(held, template)
        held.tokens, held.sizes = tokens.repeat(2, 0), sizes.repeat(2, 0)

    def _embed(self, held: _Slot, template: TemplateCrop) -> tuple[np.ndarray, np.ndarray]:
        streams = template.pixels.shape[2] // 3
        session = self.sessions[streams][0]
        sizes = np.tile(template.size.astype(np.float32), (1, streams, 1))
        given = {"crop": template.pixels[None], "size": sizes, **_named(held.state)}
        (tokens,) = session.run(None, {entry.name: given[entry.name] for entry in session.get_inputs()})
        return tokens, sizes


def _threads_of_process() -> int:
    """The number that `OMP_NUM_THREADS` gives, which ONNX Runtime does not read itself, or else 0."""
    given = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return int(given) if given.isdecimal() else 0


def _signals(state: dict[str, np.ndarray]) -> dict[str, float]:
    return {"shift": float(state["shift"])} if "shift" in state else {}


def _named(state: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {f"state.{name}": value for name, value in state.items()}


def onnx_targets(bundle: Bundle, threads: int, slots: int) -> OwnTargets:
    """The targets of an exported tracker, once its files have been checked."""
    bundle.checked_files()
    return OwnTargets(lambda: OnnxEngine(bundle, threads, slots), *bundle.config())


def load_onnx_tracker(folder: str | Path, threads: int = 0) -> Tracker:
    """Loads the export in `folder`. With 0 `threads`, `OMP_NUM_THREADS` or ONNX Runtime decides.

    Raises:
        PuraError: If a file is missing, damaged or from another export.
    """
    return Tracker(onnx_targets(Bundle(Path(folder)), threads, slots=1).take())
