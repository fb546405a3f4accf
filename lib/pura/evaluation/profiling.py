"""What a tracker costs: its parameters, its operations, its latency and its memory."""

import contextlib
import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.profiler import ProfilerActivity, profile
from torch.utils.flop_counter import FlopCounterMode

from pura.config import Model
from pura.datasets.synthetic import generate
from pura.engine.optimize import Decomposed
from pura.media.images import join_modalities
from pura.models.checkpoint import save_weights
from pura.models.network import Network
from pura.models.trainable import count_trainable, freeze_others
from pura.parameter.pura import TrackerParams
from pura.progress import progress
from pura.report.costs import Cost
from pura.tracker.own import OwnTracker
from pura.tracker.tracker import Tracker
from pura.tta.spec import MethodSpec

_WARM_UP_FRAMES = 3
_COUNTED_FRAMES = 3  # PURA does part of its work on every third
_GENERATED_FRAMES = 20  # in the first half of them, the target is in plain view
# One search a frame, and no new templates, whatever the weights make of the frames.
_ONE_SEARCH: dict[str, float] = {
    "redetect": False,
    "camera_motion": 0,
    "identity": False,
    "flow_frames": 0,
    "update_threshold": 1,
}
# Packed layers and CUDA graphs hide their operations from torch's counter.
_COUNTABLE: dict[str, Any] = {"pack_weights": False, "cuda_graph": False, "precision": "float32"}


@contextlib.contextmanager
def random_weights(model: Model) -> Iterator[Path]:
    """A file of untrained weights, for the length of a `with` block."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "random.safetensors"
        save_weights(Network(model), path)
        yield path


@dataclass(frozen=True)
class Profiler:
    """Measures one of our trackers at batch 1, on `frames` generated frames of 320 × 240 with both streams."""

    params: TrackerParams
    device: torch.device
    frames: int

    def cost(self, method: MethodSpec) -> Cost:
        """The tracker's cost under a method."""
        network = Network(self.params.config.model)
        stored = itertools.chain(network.parameters(), network.buffers())
        weight_bytes = sum(tensor.nbytes for tensor in stored)
        freeze_others(network, self.params.config.train.parameters)
        track_countably = self._tracking(method, _ONE_SEARCH | _COUNTABLE)
        return Cost(
            parameters=sum(parameter.numel() for parameter in network.parameters()),
            trainable_parameters=count_trainable(network),
            macs=_multiply_accumulates(track_countably),
            seconds=self._latency(self._tracking(method, _ONE_SEARCH)),
            peak_bytes=weight_bytes + self._working_memory(track_countably),
        )

    def _tracking(self, method: MethodSpec, test_values: dict[str, float]) -> Callable[[], None]:
        """A function that tracks the next frame, with a tracker that has warmed up."""
        config = self.params.config
        config = config.model_copy(update={"test": config.test.model_copy(update=test_values)})
        spec = OwnTracker(replace(self.params, config=config)).with_method(method)
        tracker = Tracker(spec.build(str(self.device), seed=0).take())
        labelled = _labelled_frames()
        first_frame, first_box = next(labelled)
        tracker.initialize(first_frame, {"init_bbox": first_box})

        def track_next() -> None:
            frame, box = next(labelled)
            tracker.expect(box)  # untrained weights would wander, and change the size of the crops
            tracker.track(frame)

        for _ in range(_WARM_UP_FRAMES):
            track_next()
        return track_next

    def _latency(self, track_next: Callable[[], None]) -> float:
        """The median, over groups of frames, of a frame's mean time. Reading the box waits for a GPU."""
        means = []
        for _ in progress(range(max(self.frames // _COUNTED_FRAMES, 1)), "timing", leave=False, delay=2):
            began = time.perf_counter()
            for _ in range(_COUNTED_FRAMES):
                track_next()
            means.append((time.perf_counter() - began) / _COUNTED_FRAMES)
        return statistics.median(means)

    def _working_memory(self, track_next: Callable[[], None]) -> int:
        """The most bytes that tensors take during a frame, beyond what they took before it."""
        if self.device.type == "cuda":
            before = torch.cuda.memory_allocated(self.device)
            torch.cuda.reset_peak_memory_stats(self.device)
            track_next()
            return torch.cuda.max_memory_allocated(self.device) - before
        os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # torch's profiler otherwise prints its every start and stop
        with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as recording:
            track_next()
        events = sorted(recording.events(), key=lambda event: event.time_range.start)
        return max(itertools.accumulate((event.self_cpu_memory_usage for event in events), initial=0))


def _multiply_accumulates(track_next: Callable[[], None]) -> int:
    """Counts a frame's convolutions and matrix products. The counter does not see into fused attention."""
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter, Decomposed():
        for _ in range(_COUNTED_FRAMES):
            track_next()
    return counter.get_total_flops() // (2 * _COUNTED_FRAMES)


def _labelled_frames() -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Generated frames with their boxes, again and again."""
    generated = itertools.islice(generate(_GENERATED_FRAMES, seed=0), _GENERATED_FRAMES // 2)
    return itertools.cycle([(join_modalities(visible, thermal), box) for visible, thermal, box in generated])
