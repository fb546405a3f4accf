"""A labelled sequence: the one reader for training and testing."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pura.data.corruption import CLEAN, MODALITIES, Corruption
from pura.data.images import ImageLoader, join_modalities, read_image
from pura.data.layouts import Labels, Layout
from pura.data.tree import Entry, children, gaps_in, image_names
from pura.data.video import Video, VideoFrame
from pura.errors import PuraError

log = logging.getLogger(__name__)
_MOST_HASHED_BYTES, _MOST_GAPS = 2**26, 100


Frame = Entry | VideoFrame


@dataclass(frozen=True)
class ImageFolder:
    path: Entry
    names: list[str]

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> Entry:
        return self.path / self.names[index]

    def before(self, frame: int) -> "ImageFolder":
        return ImageFolder(self.path, self.names[:frame])

    def images(self, load: ImageLoader, start: int) -> Iterator[np.ndarray]:
        return (load(self.path / name) for name in self.names[start:])


@dataclass(frozen=True)
class Sequence:
    folder: Entry
    visible: ImageFolder | Video | None
    thermal: ImageFolder | Video | None
    labels: Labels

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def streams(self) -> dict[str, ImageFolder | Video]:
        return {kind: one for kind, one in zip(MODALITIES, (self.visible, self.thermal), strict=True) if one}

    def __len__(self) -> int:
        return max(map(len, self.streams.values()))

    def paths(self, index: int) -> tuple[Frame | None, Frame | None]:
        return self.visible[index] if self.visible else None, self.thermal[index] if self.thermal else None

    def frame(self, index: int, load: ImageLoader = read_image, corrupt: Corruption = CLEAN) -> np.ndarray:
        images = [read_frame(stream[index], load) for stream in self.streams.values()]
        return self._joined(images, index, corrupt, self._lacking(corrupt))

    def frames(
        self, start: int = 0, load: ImageLoader = read_image, corrupt: Corruption = CLEAN
    ) -> Iterator[np.ndarray]:
        streams = (stream.images(load, start) for stream in self.streams.values())
        pairs, lacking = enumerate(zip(*streams, strict=True), start), self._lacking(corrupt)
        return (self._joined(images, index, corrupt, lacking) for index, images in pairs)

    def shortened(self, count: int) -> "Sequence":
        """To `count` frames from the first labelled one."""
        stop = int(self.labels.frames[0]) + count
        visible, thermal = (stream.before(stop) if stream else None for stream in (self.visible, self.thermal))
        return Sequence(self.folder, visible, thermal, self.labels.before(stop))

    def fingerprint(self) -> str:
        """Of every file's size and three files' bytes. Unlike a time, it survives copying and packing."""
        digest = hashlib.sha256()
        for stream in self.streams.values():
            files = [stream.path] if isinstance(stream, Video) else [stream[index] for index in range(len(stream))]
            sizes = [file.stat().st_size for file in files]
            digest.update(repr(sizes).encode())
            for index in sorted({0, len(files) // 2, len(files) - 1}):
                digest.update(files[index].read_bytes() if sizes[index] < _MOST_HASHED_BYTES else b"")
        return digest.hexdigest()[:16]

    def _lacking(self, corrupt: Corruption) -> np.ndarray:
        """For each frame, the modality that is missing, or −1. A lone stream never is."""
        if corrupt.missing is None or len(self.streams) == 1:
            return np.full(len(self), -1)
        return corrupt.missing.streams(self.name, len(self), int(self.labels.frames[0]), corrupt.seed)

    def _joined(self, images: Iterable[np.ndarray], index: int, corrupt: Corruption, lacking: np.ndarray) -> np.ndarray:
        named, alone = zip(self.streams, images, strict=True), len(self.streams) == 1
        changed = {kind: corrupt(image, self.name, index, kind, alone) for kind, image in named}
        if lacking[index] >= 0:
            changed[MODALITIES[lacking[index]]] = np.zeros_like(changed[MODALITIES[lacking[index]]])
        return join_modalities(*map(changed.get, MODALITIES))


def read_frame(frame: Frame, load: ImageLoader = read_image) -> np.ndarray:
    return frame.read() if isinstance(frame, VideoFrame) else load(frame)


def frames_in(entry: Entry) -> ImageFolder | Video:
    return (
        Video.open(entry) if isinstance(entry, Path) and not entry.is_dir() else ImageFolder(entry, image_names(entry))
    )


def open_sequence(
    folder: Entry, layout: Layout, allow_single_modality: bool = False, labels: Callable[[Entry], Labels] | None = None
) -> Sequence:
    entries = children(folder)
    for name in layout.folders:
        if name not in entries and not allow_single_modality:
            raise PuraError(f"{folder}: no images in {name}/; extract the sequence again")
    visible, thermal = (frames_in(entries[name]) if name in entries else None for name in layout.folders)
    return paired(Sequence(folder, visible, thermal, (labels or layout.read_labels)(folder)), layout.label_step)


def paired(sequence: Sequence, label_step: int = 1) -> Sequence:
    """The sequence, once its streams fit each other by position, and its labels."""
    rows = int(sequence.labels.frames[-1]) + 1
    visible, thermal = (
        one.for_labels(rows) if isinstance(one, Video) else one for one in (sequence.visible, sequence.thermal)
    )
    sequence = replace(sequence, visible=visible, thermal=thermal)
    streams = [stream for stream in (sequence.visible, sequence.thermal) if stream is not None]
    for stream in streams:
        if not len(stream):
            raise PuraError(f"{sequence.folder}: no images in {stream.path.name}/; extract the sequence again")
    gaps = [
        {stream.names.index(name): f"{stream.path.name}/{name}" for name in gaps_in(stream.names)[:_MOST_GAPS]}
        for stream in streams
        if isinstance(stream, ImageFolder)
    ]
    unshared = sorted(gaps[0].keys() ^ gaps[-1].keys()) if gaps else []
    gap = f"the frame after {(gaps[0] | gaps[-1])[unshared[0]]}" if unshared else None
    if len(streams[0]) != len(streams[-1]):
        counts = f"{len(streams[0])} visible frames but {len(streams[-1])} thermal"
        raise PuraError(f"{sequence.folder}: {counts}; restore {gap or 'the missing frames'}")
    if gap:
        log.warning("%s: %s is missing, so later pairs may be out of step", sequence.folder, gap)
    _check_label_count(sequence, label_step)
    return sequence


def _check_label_count(sequence: Sequence, step: int) -> None:
    frames = sequence.labels.frames
    expected = len(range(frames[0], len(sequence), step))
    counts = f"{sequence.folder}: {len(frames)} label rows for {len(sequence)} frames"
    # One row over is known from RGBT234's orangeman1.
    if expected == 0 or len(frames) > expected + 1:
        raise PuraError(f"{counts}; restore the missing frames")
    if 1 < len(frames) != expected:  # a server's test set has only the first
        log.warning("%s%s", counts, "; if its labels start late, add label_offset.txt" * (len(frames) < expected))
