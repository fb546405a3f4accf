"""Running methods over a stream. Each finished method is kept, under the settings that shaped it."""

import hashlib
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from pura import migrations
from pura.classification.images import Images
from pura.classification.source import SourceImages, as_batch, needs_of
from pura.classification.streams import Stream
from pura.errors import PuraError
from pura.files import read_record, write_json
from pura.media.prefetch import prefetch
from pura.progress import progress
from pura.records import Record
from pura.tta.methods.petal import IMAGENET_SETTINGS
from pura.tta.on_module import method_for_module
from pura.tta.spec import MethodSpec

log = logging.getLogger(__name__)
FORMAT = 2


@dataclass(frozen=True)
class Predictions:
    """One method's predicted classes on a stream, with its time and its number of updates."""

    predictions: np.ndarray
    seconds: float
    updates: int


@dataclass(frozen=True)
class Experiment:
    """A classifier on one stream of images."""

    network: nn.Module
    images: Images
    stream: Stream
    seed: int = 0
    source: SourceImages | None = None

    def run_all(self, methods: list[MethodSpec], folder: Path) -> Iterator[tuple[str, Predictions]]:
        """Yields each method's label and outcome, running those that have none in `folder` yet."""
        fingerprint = self._fingerprint()
        for spec in methods:
            record = self._record(spec, fingerprint)
            path = folder / "runs" / f"{spec.file_name}_{record.digest()[:10]}.json"
            path = migrations.classification_run(path, record)
            if path.exists():
                log.info("%s is already finished", spec.label)
            else:
                outcome = self.run(spec)
                results = vars(outcome) | {"predictions": outcome.predictions.tolist()}
                write_json(path, {"format": FORMAT, **record.as_json(), **results})
            kept = read_record(path, FORMAT)
            yield spec.label, Predictions(np.array(kept["predictions"]), kept["seconds"], kept["updates"])

    def run(self, spec: MethodSpec) -> Predictions:
        """Classifies the whole stream under one method."""
        torch.manual_seed(self.seed)  # on every device, for plugins' methods
        spec = method_for_module(spec, self.network)
        offers = self.source.offers_to(spec) if self.source else {}
        adapter = spec.attach(self.network, seed=self.seed, **offers)
        predictions = []
        seconds = 0.0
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
            return Predictions(np.concatenate(predictions), seconds, adapter.updates)
        finally:
            adapter.remove()

    def _record(self, spec: MethodSpec, fingerprint: str) -> Record:
        record = spec.record() | Record(data={"stream": fingerprint})
        if self.source and needs_of(spec):
            record |= Record(data={"source": self.source.fingerprint()})
        if spec.adapter == "petal" and self.images.labels.max() >= 100:
            record |= Record({"defaults": IMAGENET_SETTINGS})
        return record

    def _batches(self) -> Iterator[Tensor]:
        readers = list(self.images.domains.values())
        for batch in self.stream:
            places = zip(batch.domains, batch.indices, strict=True)
            yield as_batch((readers[domain](index) for domain, index in places), self.network)

    def _fingerprint(self) -> str:
        """A digest of the weights, the stream, and a sample of each domain's pixels."""
        digest = hashlib.sha256(repr([self.seed, self.stream.batch_size, list(self.images.domains)]).encode())
        weights = [value.cpu().numpy() for value in self.network.state_dict().values()]
        pixels = [read(0) for read in self.images.domains.values()]
        pixels += [read(index) for read in self.images.domains.values() for index in self.stream.indices[:8]]
        for array in (*weights, *pixels, self.stream.indices, self.stream.labels):
            digest.update(array.tobytes())
        return digest.hexdigest()
