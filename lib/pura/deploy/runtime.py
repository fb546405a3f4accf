"""The tracking loop on ONNX Runtime. Imports no torch."""

from pathlib import Path

import numpy as np
from pydantic import ValidationError

from pura.config import Model, Test
from pura.deploy.bundle import Bundle
from pura.errors import PuraError
from pura.tracker.engine import Estimate
from pura.tracker.loop import Tracker


class OnnxEngine:
    def __init__(self, bundle: Bundle, threads: int) -> None:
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
        self.first_state = dict(np.load(bundle.state))

    @property
    def updates(self) -> int:
        return int(self.state["updates"].max())

    def signals(self) -> dict[str, float]:
        return {"shift": float(self.state["shift"])} if "shift" in self.state else {}

    def start(self, template: np.ndarray, size: np.ndarray, search: np.ndarray) -> None:
        self.state, (self.template, self.step) = self.first_state, self.sessions[template.shape[2] // 3]
        self.tokens, self.sizes = (part.repeat(2, 0) for part in self._embed(template, size))
        if self.needs_first_search:
            self.locate(search, 0)
            self.state["updates"] = self.first_state["updates"]
            self.tokens = self._embed(template, size)[0].repeat(2, 0)

    def set_online(self, modality: int, template: np.ndarray, size: np.ndarray) -> None:
        tokens, sizes = self._embed(template, size)
        self.tokens[1, modality], self.sizes[1, modality] = tokens[0, modality], sizes[0, modality]

    def locate(self, search: np.ndarray, window: float) -> Estimate:
        state = {f"state.{name}": value for name, value in self.state.items()}
        estimate, *after = self.step.run(
            ["estimate", *(f"next.{name}" for name in self.state)],
            {
                "tokens": self.tokens,
                "sizes": self.sizes,
                "search": search[None],
                "window": np.array(window, np.float32),
                **state,
            },
        )
        self.state = dict(zip(self.state, after, strict=True))
        return Estimate.from_step(estimate)

    def _embed(self, template: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sizes = np.tile(size.astype(np.float32), (1, template.shape[2] // 3, 1))
        given = {"crop": template[None], "size": sizes} | {f"state.{name}": value for name, value in self.state.items()}
        return self.template.run(None, {one.name: given[one.name] for one in self.template.get_inputs()})[0], sizes


def load_onnx_tracker(folder: str | Path, threads: int = 0) -> Tracker:
    """The tracker that `pura onnx` wrote into `folder`. With 0 `threads`, ONNX Runtime chooses their number."""
    bundle = Bundle(Path(folder))
    bundle.checked_files()
    settings = bundle.settings()
    try:
        model, test = Model.model_validate(settings.get("model")), Test.model_validate(settings.get("test"))
    except ValidationError:
        raise PuraError(f"{bundle.record}: its settings are damaged; run pura onnx again") from None
    return Tracker(OnnxEngine(bundle, threads), model, test)
