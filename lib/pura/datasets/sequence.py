"""A labelled sequence: the one reader for training and testing."""

import bisect
import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from pura.datasets.corruption import CLEAN, MODALITIES, Corruption
from pura.datasets.layouts import Labels, Layout
from pura.errors import PuraError
from pura.media.frame_names import frame_numbers, gaps_in
from pura.media.images import ImageLoader, join_modalities, read_image
from pura.media.tree import Entry, children, frame_names
from pura.media.video import Video, VideoFrame

log = logging.getLogger(__name__)
_MOST_HASHED_BYTES, _MOST_GAPS = 2**26, 100


Frame = Entry | VideoFrame


@dataclass(frozen=True)
class ImageFolder:
    """A stream as a folder of images, in order."""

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
    """One or two streams of frames with their labels."""

    folder: Entry
    visible: ImageFolder | Video | None
    thermal: ImageFolder | Video | None
    labels: Labels

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def streams(self) -> dict[str, ImageFolder | Video]:
        return {kind: stream for kind, stream in zip(MODALITIES, (self.visible, self.thermal), strict=True) if stream}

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
        pairs = enumerate(zip(*streams, strict=True), start)
        lacking = self._lacking(corrupt)
        return (self._joined(images, index, corrupt, lacking) for index, images in pairs)

    def shortened(self, count: int) -> "Sequence":
        """The sequence cut to `count` frames from the first labelled one."""
        stop = int(self.labels.frames[0]) + count
        visible, thermal = (stream.before(stop) if stream else None for stream in (self.visible, self.thermal))
        return Sequence(self.folder, visible, thermal, self.labels.before(stop))

    def coarse_fingerprint(self) -> str:
        """A digest of every file's size and three files' bytes, which is quick on a whole training set."""
        digest = hashlib.sha256()
        for files in self.files():
            sizes = [file.stat().st_size for file in files]
            digest.update(repr(sizes).encode())
            for index in sorted({0, len(files) // 2, len(files) - 1}):
                digest.update(files[index].read_bytes() if sizes[index] < _MOST_HASHED_BYTES else b"")
        return digest.hexdigest()[:16]

    def files(self) -> list[list[Entry]]:
        """The files of each stream."""
        return [
            [stream.path] if isinstance(stream, Video) else [stream.path / name for name in stream.names]
            for stream in self.streams.values()
        ]

    def _lacking(self, corrupt: Corruption) -> np.ndarray:
        """For each frame, the modality that is missing, or −1. A lone stream never is."""
        if corrupt.missing is None or len(self.streams) == 1:
            return np.full(len(self), -1)
        return corrupt.missing.streams(self.name, len(self), int(self.labels.frames[0]), corrupt.seed)

    def _joined(self, images: Iterable[np.ndarray], index: int, corrupt: Corruption, lacking: np.ndarray) -> np.ndarray:
        named = zip(self.streams, images, strict=True)
        alone = len(self.streams) == 1
        changed = {kind: corrupt(image, self.name, index, kind, alone) for kind, image in named}
        if lacking[index] >= 0:
            changed[MODALITIES[lacking[index]]] = np.zeros_like(changed[MODALITIES[lacking[index]]])
        return join_modalities(*map(changed.get, MODALITIES))


def read_frame(frame: Frame, load: ImageLoader = read_image) -> np.ndarray:
    """One frame of a video or a folder, as H × W × 3 in uint8."""
    return frame.read() if isinstance(frame, VideoFrame) else load(frame)


def frames_in(entry: Entry) -> ImageFolder | Video:
    """The stream that a folder or a video file holds."""
    return (
        Video.open(entry) if isinstance(entry, Path) and not entry.is_dir() else ImageFolder(entry, frame_names(entry))
    )


def open_sequence(
    folder: Entry, layout: Layout, allow_single_modality: bool = False, labels: Callable[[Entry], Labels] | None = None
) -> Sequence:
    """Opens a sequence's folder in a layout. Raises `PuraError` if a stream or its labels are missing."""
    entries = children(folder)
    for name in layout.folders:
        if name not in entries and not allow_single_modality:
            raise PuraError(f"{folder}: no images in {name}/; extract the sequence again")
    visible, thermal = (frames_in(entries[name]) if name in entries else None for name in layout.folders)
    sequence = paired(Sequence(folder, visible, thermal, (labels or layout.read_labels)(folder)))
    return with_checked_labels(sequence, layout.label_step, spare_rows=1)


def paired(sequence: Sequence) -> Sequence:
    """The sequence with its streams paired. Raises `PuraError` if they do not fit each other."""
    rows = int(sequence.labels.frames[-1]) + 1
    visible, thermal = (
        stream.for_labels(rows) if isinstance(stream, Video) else stream
        for stream in (sequence.visible, sequence.thermal)
    )
    for stream in (visible, thermal):
        if stream is not None and not len(stream):
            raise PuraError(f"{sequence.folder}: no images in {stream.path.name}/; extract the sequence again")
    if visible and thermal:
        gap = _unshared_gap(visible, thermal)
        if len(visible) != len(thermal):
            counts = f"{len(visible)} visible frames but {len(thermal)} thermal"
            raise PuraError(f"{sequence.folder}: {counts}; restore {gap or 'the missing frames'}")
        if gap and isinstance(visible, ImageFolder) and isinstance(thermal, ImageFolder):
            thermal = _paired_by_number(visible, thermal, f"{sequence.folder}: {gap} is missing")
    return replace(sequence, visible=visible, thermal=thermal)


def _unshared_gap(visible: ImageFolder | Video, thermal: ImageFolder | Video) -> str | None:
    """Names the first place where only one of two folders skips a number."""
    if not (isinstance(visible, ImageFolder) and isinstance(thermal, ImageFolder)):
        return None
    visible_gaps, thermal_gaps = (
        {stream.names.index(name): f"{stream.path.name}/{name}" for name in gaps_in(stream.names)[:_MOST_GAPS]}
        for stream in (visible, thermal)
    )
    unshared = visible_gaps.keys() ^ thermal_gaps.keys()
    return f"the frame after {(visible_gaps | thermal_gaps)[min(unshared)]}" if unshared else None


def _paired_by_number(visible: ImageFolder, thermal: ImageFolder, problem: str) -> ImageFolder:
    """The thermal image with each visible one's number. Where there is none, the one before it stands in."""
    ours, theirs = frame_numbers(visible.names), frame_numbers(thermal.names)
    offset = theirs[0] - ours[0]
    is_rising = all(earlier < later for numbers in (ours, theirs) for earlier, later in pairwise(numbers))
    if abs(offset) > 1 or not is_rising:  # one may count from 0, and the other from 1
        raise PuraError(f"{problem}, and the two folders' numbers differ; restore it, or number both alike")
    log.info("%s, so the streams are paired by their numbers", problem)
    places = (bisect.bisect_right(theirs, number + offset) - 1 for number in ours)
    return ImageFolder(thermal.path, [thermal.names[place] for place in places])


def with_checked_labels(
    sequence: Sequence, step: int = 1, spare_rows: int = 0, may_end_early: bool = False
) -> Sequence:
    """The sequence, if it has a label for every `step`-th frame, or for the first alone. Raises `PuraError` otherwise.

    A benchmark's copies differ by up to `spare_rows` at the end, which its toolkit ignores.
    """
    frames = sequence.labels.frames
    expected = len(range(frames[0], len(sequence), step))
    counts = f"{sequence.folder}: {len(frames)} label rows for {len(sequence)} frames"
    if expected == 0 or len(frames) > expected + spare_rows:
        raise PuraError(f"{counts}; restore the missing frames, or remove the rows that have none")
    if len(frames) == 1 or may_end_early:
        return sequence
    if len(frames) < expected - spare_rows:
        fix = "restore the missing rows, or say where they belong with label_step in dataset.yaml or label_offset.txt"
        raise PuraError(f"{counts}; {fix}")
    if len(frames) != expected:
        log.warning("%s; the last one is not scored", counts)
    return sequence
