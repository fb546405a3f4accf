"""The paper's corruption protocol: brightness, contrast, saturation and hue, as in torchvision's ColorJitter."""

import hashlib
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from pura.datasets.missing import Missing
from pura.datasets.shifts import Shift
from pura.errors import PuraError

# The range of the three factors, and the largest turn of the hue.
SEVERITIES = {1: (0.50, 2.0, 0.2), 2: (0.33, 3.0, 0.3), 3: (0.25, 4.0, 0.4)}
MODALITIES = ("visible", "thermal")
_LEVELS = np.arange(256)
_LUMA = np.array([0.299, 0.587, 0.114])


@dataclass(frozen=True)
class Jitter:
    """One draw of the corruption. Call it with an H × W × 3 image in uint8."""

    amounts: tuple[float, ...]  # brightness, contrast, saturation, hue
    order: tuple[int, ...]

    def __call__(self, image: np.ndarray) -> np.ndarray:
        for index in self.order:
            image = (_brightness, _contrast, _saturation, _hue)[index](image, self.amounts[index])
        return image


@dataclass(frozen=True)
class Corruption:
    """The draws depend only on the seed, the sequence, the frame and the modality: all methods see the same pixels."""

    severity: int = 0
    persistent: bool = False  # one draw for a whole sequence, which is what a changed camera looks like
    modality: Literal["both", "visible", "thermal"] = "both"
    seed: int = 0
    shift: Shift | None = None  # a camera fault, before the jitter
    missing: Missing | None = None

    def __post_init__(self) -> None:
        if self.severity not in (0, *SEVERITIES):
            raise PuraError(f"corruption severity {self.severity} does not exist; use 0 to 3")
        lacks_severity = self.persistent and not self.severity
        lacks_any_fault = self.modality != "both" and not (self.severity or self.shift)
        if lacks_severity or lacks_any_fault:
            raise PuraError("a kind or modality of corruption needs a severity; add --corruption 1, 2 or 3")

    @property
    def is_clean(self) -> bool:
        return not (self.severity or self.shift or self.missing)

    @property
    def label(self) -> str:
        kind = "persistent" if self.persistent else "severity"
        parts = [part.label for part in (self.shift, self.missing) if part]
        parts += [f"{kind}{self.severity}"] if self.severity or not parts else []
        return "_".join(parts) + ("" if self.modality == "both" else f"_{self.modality}")

    @property
    def title(self) -> str:
        """The condition's name for readers. Its label names folders."""
        return "clean" if self.is_clean else self.label

    def draw(self, sequence: str, frame: int, modality: str) -> Jitter:
        low, high, turn = SEVERITIES[self.severity]
        key = f"{self.seed}/{sequence}/{'all' if self.persistent else frame}/{modality}"
        # A hash, unlike a library's generator, gives the same numbers in every release.
        digest = hashlib.sha256(key.encode(errors="surrogateescape")).digest()
        uniform = np.frombuffer(digest, "<u4") / 2**32
        amounts = (*(low + (high - low) * uniform[:3]).tolist(), float(turn * (2 * uniform[3] - 1)))
        return Jitter(amounts, tuple(uniform[4:].argsort().tolist()))

    def __call__(self, image: np.ndarray, sequence: str, frame: int, modality: str, alone: bool = False) -> np.ndarray:
        """A fault strikes its own kind of camera, or a stream that is `alone`."""
        if self.shift:
            own_camera = "both" if alone else self.shift.camera
            struck = own_camera if self.modality == "both" else self.modality
            if struck in ("both", modality):
                image = self.shift(image, f"{self.seed}/{sequence}/{modality}", frame)
        applies = self.severity and self.modality in ("both", modality)
        return self.draw(sequence, frame, modality)(image) if applies else image


CLEAN = Corruption()


def _brightness(image: np.ndarray, factor: float) -> np.ndarray:
    return cv2.convertScaleAbs(image, alpha=factor)


def _contrast(image: np.ndarray, factor: float) -> np.ndarray:
    grey = _LUMA @ cv2.mean(image)[:3]
    return cv2.LUT(image, (grey + factor * (_LEVELS - grey)).clip(0, 255).round().astype(np.uint8))


def _saturation(image: np.ndarray, factor: float) -> np.ndarray:
    return cv2.transform(image, factor * np.eye(3) + (1 - factor) * _LUMA)


def _hue(image: np.ndarray, turn: float) -> np.ndarray:
    hue, saturation, value = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2HSV))
    hue = cv2.LUT(hue, ((_LEVELS + round(180 * turn)) % 180).astype(np.uint8))
    return cv2.cvtColor(cv2.merge([hue, saturation, value]), cv2.COLOR_HSV2RGB)
