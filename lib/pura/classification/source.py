"""What some methods need from uncorrupted source images. What is slow to compute is cached."""

import hashlib
import logging
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from pura.classification.images import CLEAN, Images
from pura.errors import PuraError
from pura.files import write_bytes
from pura.models.checkpoint import read_safetensors
from pura.progress import progress
from pura.tta.methods.petal import weight_posterior
from pura.tta.methods.ttac import Ttac, feature_gaussians
from pura.tta.registry import option_types
from pura.tta.spec import MethodSpec

log = logging.getLogger(__name__)
_NEEDS = {"clean", "gaussians", "posterior"}
_FISHER_IMAGES = 2000
_HEADER = {"pura": '{"format": 1}'}


def needs_of(spec: MethodSpec) -> set[str]:
    """The options for which a method needs source images."""
    return _NEEDS & option_types(spec.adapter_class).keys()


def as_batch(images: Iterable[np.ndarray], network: nn.Module) -> Tensor:
    """H × W × 3 images in uint8 as an N × 3 × H × W tensor from 0 to 1, on the network's device."""
    batch = torch.from_numpy(np.stack(list(images))).to(next(network.parameters()).device)
    return batch.permute(0, 3, 1, 2) / 255


@dataclass(frozen=True)
class SourceImages:
    """Uncorrupted images, and the source statistics that methods compute from them."""

    network: nn.Module
    images: Images
    batch_size: int
    cache: Path

    def offers_to(self, spec: MethodSpec) -> dict[str, Any]:
        rng = np.random.default_rng(0)
        needs = needs_of(spec)
        inputs = (images for images, _ in self._epoch(rng))
        offers: dict[str, Any] = {"clean": inputs, "clean_batches": math.ceil(_FISHER_IMAGES / self.batch_size)}
        if "gaussians" in needs:
            classifier = spec.options.get("classifier")
            offers["gaussians"] = self._cached(
                "gaussians", lambda: feature_gaussians(self.network, inputs, classifier), classifier, Ttac.revision
            )
        if "posterior" in needs:
            offers["posterior"] = self._cached(
                "posterior", lambda: weight_posterior(self.network, lambda: self._epoch(rng))
            )
        return offers

    def fingerprint(self) -> str:
        """A digest of the weights, the labels and a sample of the pixels."""
        count = len(self.images.labels)
        digest = hashlib.sha256(str(self.batch_size).encode())
        pixels = map(self._read, range(0, count, max(count // 16, 1)))
        for array in (
            *(value.cpu().numpy() for value in self.network.state_dict().values()),
            self.images.labels,
            *pixels,
        ):
            digest.update(array.tobytes())
        return digest.hexdigest()

    def _read(self, index: int) -> np.ndarray:
        read = self.images.clean or self.images.domains.get(CLEAN)
        if read is None:
            raise PuraError("--clean_data holds only corrupted images; give an .npz or one folder a class")
        return read(index)

    def _epoch(self, rng: np.random.Generator) -> Iterator[tuple[Tensor, Tensor]]:
        order = rng.permutation(len(self.images.labels))
        for chosen in progress(np.array_split(order, math.ceil(len(order) / self.batch_size)), "source", leave=False):
            batch = as_batch(map(self._read, chosen), self.network)
            yield batch, torch.from_numpy(self.images.labels[chosen]).to(batch.device)

    def _cached(self, name: str, compute: Callable[[], dict[str, Tensor]], *settings: object) -> dict[str, Tensor]:
        key = hashlib.sha256(repr([self.fingerprint(), settings]).encode()).hexdigest()[:10]
        path = self.cache / f"{name}_{key}.safetensors"
        if not path.exists():
            log.info("computing the %s of %d source images, into %s", name, len(self.images.labels), path)
            write_bytes(
                path,
                safetensors.torch.save({key: value.cpu().contiguous() for key, value in compute().items()}, _HEADER),
            )
        return read_safetensors(path)
