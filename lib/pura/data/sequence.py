"""A labelled sequence: the one reader for training and testing."""

import logging
from dataclasses import dataclass

import numpy as np

from pura.data.corruption import CLEAN, MODALITIES, Corruption
from pura.data.images import ImageLoader, join_modalities, read_image
from pura.data.layouts import Labels, Layout
from pura.data.tree import Entry, children, image_names
from pura.errors import PuraError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ImageFolder:
    folder: Entry
    names: list[str]

    def __getitem__(self, index: int) -> Entry:
        return self.folder / self.names[index]


@dataclass(frozen=True)
class Sequence:
    folder: Entry
    visible: ImageFolder | None
    thermal: ImageFolder | None
    labels: Labels

    @property
    def name(self) -> str:
        return self.folder.name

    def __len__(self) -> int:
        return max(len(images.names) for images in (self.visible, self.thermal) if images)

    def paths(self, index: int) -> tuple[Entry | None, Entry | None]:
        return self.visible[index] if self.visible else None, self.thermal[index] if self.thermal else None

    def frame(self, index: int, load: ImageLoader = read_image, corrupt: Corruption = CLEAN) -> np.ndarray:
        named = zip(MODALITIES, self.paths(index), strict=True)
        return join_modalities(*(corrupt(load(path), self.name, index, kind) if path else None for kind, path in named))


def open_sequence(folder: Entry, layout: Layout, allow_single_modality: bool = False) -> Sequence:
    """List a sequence's frames, paired by position, and check them against its labels."""
    entries = children(folder)
    visible, thermal = (
        ImageFolder(entries[name], image_names(entries[name])) if name in entries else None for name in layout.folders
    )
    for name, images in zip(layout.folders, (visible, thermal), strict=True):
        if not (images.names if images else allow_single_modality):
            raise PuraError(f"{folder}: no images in {name}/; extract the sequence again")
    if visible and thermal and len(visible.names) != len(thermal.names):
        counts = f"{len(visible.names)} visible frames but {len(thermal.names)} thermal"
        raise PuraError(f"{folder}: {counts}; restore the missing frames")
    sequence = Sequence(folder, visible, thermal, layout.read_labels(folder))
    _check_label_count(sequence, layout.label_step)
    return sequence


def _check_label_count(sequence: Sequence, step: int) -> None:
    frames = sequence.labels.frames
    expected = len(range(frames[0], len(sequence), step))
    counts = f"{sequence.folder}: {len(frames)} label rows for {len(sequence)} frames"
    # One row over is known from RGBT234's orangeman1.
    if expected == 0 or len(frames) > expected + 1:
        raise PuraError(f"{counts}; restore the missing frames")
    if len(frames) != expected:
        log.warning(counts + ("; if its labels start late, add label_offset.txt" if step > 1 else ""))
