"""Running methods over a stream. Each finished method is kept, under the settings that shaped it."""

import hashlib
import json
import logging
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from pura.classification.images import Images
from pura.classification.source import Source, as_batch, needs_of
from pura.classification.streams import Stream
from pura.data.prefetch import prefetch
from pura.errors import PuraError
from pura.files import read_record, write_json
from pura.plugins import code_digest
from pura.progress import progress
from pura.tta.methods.petal import IMAGENET_SETTINGS
from pura.tta.registry import check_needs_no_frames, method_named
from pura.tta.spec import MethodSpec

log = logging.getLogger(__name__)
FORMAT = 1


@dataclass(frozen=True)
class Outcome:
    predictions: np.ndarray
    seconds: float
    updates: int


@dataclass(frozen=True)
class Experiment:
    network: nn.Module
    images: Images
    stream: Stream
    seed: int = 0
    source: Source | None = None

    def run_all(self, methods: list[MethodSpec], folder: Path) -> Iterator[tuple[str, Outcome]]:
        fingerprint = self._fingerprint()
        for spec in methods:
            sources = [self.source.fingerprint()] if self.source and needs_of(spec) else []
            settings = [fingerprint, spec.method, spec.options, *sources, *self._version(spec)]
            key = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
            path = folder / "runs" / f"{spec.file_name}_{key.hexdigest()[:10]}.json"
            if path.exists():
                log.info("%s is already finished", spec.label)
            else:
                outcome = self.run(spec)
                write_json(path, {"format": FORMAT, **vars(outcome), "predictions": outcome.predictions.tolist()})
            kept = read_record(path, FORMAT)
            yield spec.label, Outcome(np.array(kept["predictions"]), kept["seconds"], kept["updates"])

    def run(self, spec: MethodSpec) -> Outcome:
        check_needs_no_frames(spec.method)
        offers = self.source.offers_to(spec) if self.source else {}
        adapter, predictions, seconds = spec.attach(self.network, seed=self.seed, **offers), [], 0.0
        try:
            for batch in progress(prefetch(self._batches()), spec.label, len(self.stream), unit="batch"):
                began = time.perf_counter()
                with torch.no_grad():
                    logits = self.network(batch)
                predictions.append(logits.argmax(1).cpu().numpy())
                seconds += time.perf_counter() - began
                if logits.shape[1] <= self.images.labels.max():
                    classes = f"{logits.shape[1]} classes, but the labels go up to {self.images.labels.max()}"
                    raise PuraError(f"the model has {classes}; give a model that was trained on this data")
            return Outcome(np.concatenate(predictions), seconds, adapter.updates)
        finally:
            adapter.remove()

    def _version(self, spec: MethodSpec) -> list[object]:
        """What tells its results from those of an earlier release, or of a plugin before an edit."""
        kind = method_named(spec.method)
        if not kind.__module__.startswith("pura."):
            return [code_digest(sys.modules[kind.__module__])]
        if spec.method == "petal" and self.images.labels.max() >= 100:
            return [IMAGENET_SETTINGS]
        return [kind.revision] * (kind.revision > 1)

    def _batches(self) -> Iterator[Tensor]:
        readers = list(self.images.domains.values())
        for batch in self.stream:
            places = zip(batch.domains, batch.indices, strict=True)
            yield as_batch((readers[domain](index) for domain, index in places), self.network)

    def _fingerprint(self) -> str:
        """Of the weights, the stream, and a sample of each domain's pixels."""
        digest = hashlib.sha256(repr([self.seed, self.stream.batch_size, list(self.images.domains)]).encode())
        weights = [value.cpu().numpy() for value in self.network.state_dict().values()]
        pixels = [read(0) for read in self.images.domains.values()]
        pixels += [read(index) for read in self.images.domains.values() for index in self.stream.indices[:8]]
        for array in (*weights, *pixels, self.stream.indices, self.stream.labels):
            digest.update(array.tobytes())
        return digest.hexdigest()
