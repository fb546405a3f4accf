"""The recipe for a tracker of any kind."""

from abc import ABC, abstractmethod

from pura.errors import PuraError
from pura.records import Record
from pura.tracker.targets import Targets
from pura.tta.spec import MethodSpec


class TrackerSpec(ABC):
    """A tracker with its method, not yet built. It can be sent to a worker process. `parse_tracker` makes one."""

    @property
    @abstractmethod
    def name(self) -> str:
        """The tracker's name for readers, without the method."""

    @property
    @abstractmethod
    def label(self) -> str:
        """Its place in the default results folder, such as `pura/small_auto`."""

    @abstractmethod
    def record(self) -> Record:
        """All of it that shapes its results."""

    @abstractmethod
    def build(self, device: str | None, seed: int, batch: int = 1) -> Targets:
        """Loads the tracker, for up to `batch` targets in a forward pass."""

    def with_method(self, method: MethodSpec) -> "TrackerSpec":
        """The same tracker under another method."""
        raise PuraError(f"the method of {self.name} is fixed; give {method.label} to pura onnx, and export it again")

    def precision(self, device: str) -> str:
        """The arithmetic that it uses on a device, for the record."""
        return "float32"

    @property
    def can_batch(self) -> bool:
        """Whether several of its targets can share a forward pass."""
        return False

    def device_used(self, offered: str) -> str:
        """The device that it runs on, when it is built for the `offered` one."""
        return offered

    def trained_on(self) -> dict[str, str]:
        """The sequences that its weights were trained on, with their labels' fingerprints, as far as that is known."""
        return {}

    @property
    def image_loader(self) -> str:
        return "opencv"

    @property
    def starts_from_init_file(self) -> bool:
        """Whether a sequence's `init.txt` gives the first box, in place of the first label."""
        return False
