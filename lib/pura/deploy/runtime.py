"""The tracking loop on ONNX Runtime. Imports no torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from pura.config import Model, Test
from pura.deploy.bundle import Bundle
from pura.errors import PuraError
from pura.tracker.engine import Estimate, Search, TemplateCrop
from pura.tracker.tracker import Tracker


@dataclass
class _Slot:
    state: dict[str, np.ndarray]
    tokens: np.ndarray = field(init=False)  # the first template's, and the online one's
    sizes: np.ndarray = field(init=False)


class OnnxEngine:
    """Its graphs take one search at a time."""

    def __init__(self, bundle: Bundle, threads: int, slots: int) -> None:
        try:
            import onnxruntime
        except ImportError:
            raise PuraError("an exported tracker needs ONNX Runtime; run pip install onnxruntime") from None
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        settings = bundle.settings()
        self.sessions = {
            streams: [
                onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
                for path in bundle.graphs(streams)
            ]
            for streams in settings.get("streams", [2])
        }
        self.takes_any_streams, self.needs_first_search = 1 in self.sessions, settings.get("first_search", False)
        self.input_stage: str | None = settings.get("input_stage")
        self.first_state = dict(np.load(bundle.state))
        self.slots, self.held = slots, [_Slot(self.first_state) for _ in range(slots)]
        self.frame_signals: Mapping[str, float] = {}

    @property
    def adapter(self) -> Any:
        """The adaptation lies inside the graphs."""
        return self

    def signals(self) -> dict[str, float]:
        return dict(self.frame_signals)

    def updates(self, slot: int) -> int:
        return int(self.held[slot].state["updates"].max())

    def start(self, slot: int, template: TemplateCrop, search: np.ndarray, resets: bool) -> None:
        held = self.held[slot] = _Slot(self.first_state if resets else self.held[slot].state)
        held.tokens, held.sizes = (part.repeat(2, 0) for part in self._embed(held, template))
        if self.needs_first_search:
            before = held.state["updates"]
            self.locate([Search(slot, search, tuple(range(search.shape[2] // 3)), 0, True)])
            held.state["updates"] = before
            held.tokens = self._embed(held, template)[0].repeat(2, 0)

    def set_online(self, slot: int, stream: int, template: TemplateCrop) -> None:
        held = self.held[slot]
        tokens, sizes = self._embed(held, template)
        held.tokens[1, stream], held.sizes[1, stream] = tokens[0, stream], sizes[0, stream]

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
        return Estimate.from_step(estimate, {"shift": float(held.state["shift"])} if "shift" in held.state else {})

    def _embed(self, held: _Slot, template: TemplateCrop) -> tuple[np.ndarray, np.ndarray]:
        streams = template.pixels.shape[2] // 3
        sizes, session = np.tile(template.size.astype(np.float32), (1, streams, 1)), self.sessions[streams][0]
        given = {"crop": template.pixels[None], "size": sizes, **_named(held.state)}
        return session.run(None, {one.name: given[one.name] for one in session.get_inputs()})[0], sizes


def _named(state: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {f"state.{name}": value for name, value in state.items()}


def load_onnx_tracker(folder: str | Path, threads: int = 0, *, slots: int = 1) -> Tracker:
    """The tracker that `pura onnx` wrote into `folder`. With 0 `threads`, ONNX Runtime chooses their number."""
    bundle = Bundle(Path(folder))
    bundle.checked_files()
    settings = bundle.settings()
    try:
        model, test = Model.model_validate(settings.get("model")), Test.model_validate(settings.get("test"))
    except ValidationError:
        raise PuraError(f"{bundle.record}: its settings are damaged; run pura onnx again") from None
    return Tracker(OnnxEngine(bundle, threads, slots), model, test)
