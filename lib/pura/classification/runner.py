"""Running methods over a stream. Each finished method is kept, under the settings that shaped it."""

import hashlib
import json
import logging
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from pura.classification.images import Images, Reader
from pura.classification.streams import Stream
from pura.data.prefetch import prefetch
from pura.errors import PuraError
from pura.files import read_record, write_json
from pura.progress import progress
from pura.tta.spec import MethodSpec

log = logging.getLogger(__name__)
FORMAT = 1
_CLEAN_IMAGES = 2000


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
    clean: Images | None = None  # for eata, where `images` has no uncorrupted ones

    def run_all(self, methods: list[MethodSpec], folder: Path) -> Iterator[tuple[str, Outcome]]:
        if any(spec.method == "eata" for spec in methods):
            self._clean_source()
        fingerprint = self._fingerprint()
        for spec in methods:
            key = hashlib.sha256(json.dumps([fingerprint, spec.method, spec.options], sort_keys=True).encode())
            path = folder / "runs" / f"{spec.file_name}_{key.hexdigest()[:10]}.json"
            if path.exists():
                log.info("%s is already finished", spec.label)
            else:
                outcome = self.run(spec)
                write_json(path, {"format": FORMAT, **vars(outcome), "predictions": outcome.predictions.tolist()})
            kept = read_record(path, FORMAT)
            yield spec.label, Outcome(np.array(kept["predictions"]), kept["seconds"], kept["updates"])

    def run(self, spec: MethodSpec) -> Outcome:
        adapter, predictions, seconds = spec.attach(self.network, seed=self.seed, clean=self._clean_batches()), [], 0.0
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

    def _batches(self) -> Iterator[Tensor]:
        readers = list(self.images.domains.values())
        for batch in self.stream:
            yield self._stacked(
                readers[domain](index) for domain, index in zip(batch.domains, batch.indices, strict=True)
            )

    def _clean_source(self) -> tuple[Reader, int]:
        source = self.clean or self.images
        if source.clean is None:
            raise PuraError("eata needs uncorrupted images, and this data has none; give some with --clean_data")
        return source.clean, len(source.labels)

    def _clean_batches(self) -> Iterator[Tensor]:
        read, count = self._clean_source()
        chosen, size = np.random.default_rng(self.seed).permutation(count)[:_CLEAN_IMAGES], self.stream.batch_size
        for start in range(0, len(chosen), size):
            yield self._stacked(map(read, chosen[start : start + size]))

    def _stacked(self, images: Iterable[np.ndarray]) -> Tensor:
        batch = torch.from_numpy(np.stack(list(images))).to(next(self.network.parameters()).device)
        return batch.permute(0, 3, 1, 2) / 255

    def _fingerprint(self) -> str:
        """Of the weights, the stream, and a sample of each domain's pixels."""
        digest = hashlib.sha256(repr([self.seed, self.stream.batch_size, list(self.images.domains)]).encode())
        weights = [value.cpu().numpy() for value in self.network.state_dict().values()]
        readers = [*self.images.domains.values(), *([self._clean_source()[0]] if self.clean else [])]
        pixels = [read(0) for read in readers]
        pixels += [read(index) for read in self.images.domains.values() for index in self.stream.indices[:8]]
        for array in (*weights, *pixels, self.stream.indices, self.stream.labels):
            digest.update(array.tobytes())
        return digest.hexdigest()
