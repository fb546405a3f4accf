"""Any folder of sequences: videos or images, one stream or two, in the layouts that tracking data sets have."""

from __future__ import annotations

import bisect
import difflib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import numpy as np

from pura.datasets.benchmark import Benchmark, Split, split_folders
from pura.datasets.layouts import Labels, Layout, has_target
from pura.datasets.rules import LONG_TERM, PR, SR, Rule
from pura.datasets.sequence import ImageFolder, Sequence, frames_in, paired, with_checked_labels
from pura.errors import PuraError, unknown
from pura.media.frame_names import frame_numbers
from pura.media.tables import read_numbers
from pura.media.tree import IMAGE_SUFFIXES, Entry, children, image_names
from pura.media.video import VIDEO_SUFFIXES, Video

if TYPE_CHECKING:
    from pura.datasets.description import Description

_VISIBLE = ("visible", "rgb", "color", "vis_imgs", "img", "imgs", "images", "frames", "v")
_THERMAL = ("infrared", "thermal", "ir", "tir", "depth", "event_imgs", "i")
_LONG_NAME = 7  # letters, from which a name that is nearly the same is taken for a slip
_LABELS = ("groundtruth.txt", "groundtruth_rect.txt", "init.txt", "visible.txt", "rgb.txt", "infrared.txt", "ir.txt")
_ONE_OF_SEVERAL_TARGETS = re.compile(r"groundtruth_rect\.(\d+)\.txt")
# Each file's flag for an absent target: GOT-10k's, LaSOT's two, and VisEvent's.
_ABSENCE = {"absence.label": 1, "full_occlusion.txt": 1, "out_of_view.txt": 1, "absent_label.txt": 0}
_LATE_START = {("david", 770, 471): 299}  # by name, images and rows: OTB's one sequence whose labels start late


@dataclass(frozen=True)
class LabelledFolder:
    """A sequence's folder, with the names of what it holds for one target."""

    folder: Entry
    name: str
    label_file: Entry
    streams: tuple[Entry | None, Entry | None]
    label_step: int | None = None  # if the data set's description gives it

    def is_dir(self) -> bool:
        return True

    def iterdir(self) -> Iterator[Entry]:
        return self.folder.iterdir()

    def read_bytes(self) -> bytes:
        return self.folder.read_bytes()

    def stat(self) -> Any:
        return self.folder.stat()

    def __truediv__(self, name: str) -> Entry:
        return self.folder / name

    def __str__(self) -> str:
        return str(self.folder)


class Custom(Benchmark):
    """A user's own sequences, whose streams and labels are found by their usual names."""

    title = "Custom"
    rule = Rule((PR, SR), skips_absent_frames=True, when_absent=LONG_TERM)
    toolkit_file = "{tracker}/{sequence}.txt"
    has_training_split = True
    spare_rows = 0  # by which the labels may differ from the frames

    def expected(self) -> str:
        return "groundtruth.txt, and videos or images"

    def find(self, root: Entry, split: Split) -> list[Entry]:
        described = _description(children(root))
        folders = split_folders(root, lambda folder: _targets(folder, described), split)
        targets = [target for folder in folders for target in _targets(folder, described)]
        for stream, given in enumerate((described.visible, described.thermal)):
            if given and targets and not any(target.streams[stream] for target in targets):
                raise PuraError(f"{children(root)['dataset.yaml']}: {unknown('stream', given, children(targets[0]))}")
        if self.name == "custom":
            for target in targets:
                _refuse_misspelt_stream(target, described)
        if described.labels and not targets and (usual := split_folders(root, self.holds_streams, split)):
            raise PuraError(
                f"{children(root)['dataset.yaml']}: {unknown('label file', described.labels, children(usual[0]))}"
            )
        return list(targets)

    def holds_streams(self, folder: Entry) -> bool:
        return any(_streams(folder, children(folder), _description({})))

    def holds_training_frames(self, folder: Entry) -> bool:
        return any(any(target.streams) for target in _targets(folder, _description({})))

    def label_files(self, folder: Entry) -> list[Entry]:
        return [target_of(folder).label_file]

    def streams(self, folder: Entry) -> list[Entry]:
        return [stream for stream in target_of(folder).streams if stream]

    def labels(self, folder: Entry) -> Labels:
        """The labels, from the first frame that shows the target."""
        entries = children(folder)
        target = target_of(folder)
        labels = Layout(("", ""), (), label_step=target.label_step or 1).labels_from([target.label_file], folder)
        frames = labels.frames
        boxes = np.where(flagged_absent(folder, len(frames))[:, None], 0, labels.boxes)
        if "img" in entries and not frames[0]:
            frames = frames + _LATE_START.get((folder.name.lower(), len(image_names(entries["img"])), len(frames)), 0)
        first = int(np.argmax(has_target(boxes[0])))
        return Labels(boxes[:, first:], frames[first:])

    def open(self, folder: Entry, allow_single_modality: bool = False) -> Sequence:
        """Training may leave out a stream, and has labels of its own."""
        labels = self.training_labels(folder) if allow_single_modality else self.labels(folder)
        sequence = paired(Sequence(folder, *self._frames(folder), labels))
        step = target_of(folder).label_step
        return with_checked_labels(sequence, step or 1, self.spare_rows, may_end_early=step == 1)

    def open_part(self, folder: Entry, first: int) -> Sequence:
        """A sequence of the images from the one numbered `first`, as many as it has labels."""
        labels = self.labels(folder)
        images, _ = self._frames(folder)
        if isinstance(images, ImageFolder) and len(images) > len(labels.frames):
            start = bisect.bisect_left(frame_numbers(images.names), first)
            images = ImageFolder(images.path, images.names[start : start + len(labels.frames)])
        return with_checked_labels(paired(Sequence(folder, images, None, labels)), spare_rows=self.spare_rows)

    def training_labels(self, folder: Entry) -> Labels:
        return self.labels(folder)

    def _frames(self, folder: Entry) -> tuple[ImageFolder | Video | None, ImageFolder | Video | None]:
        visible, thermal = (frames_in(stream) if stream else None for stream in target_of(folder).streams)
        if visible is None and thermal is None:
            fix = "name them in dataset.yaml" if self.name == "custom" else f"it needs {self.expected()}"
            raise PuraError(f"{folder}: no video or images of {folder.name} under a known name; {fix}")
        return visible, thermal

    def attributes(self, names: list[str], own: dict[str, Entry]) -> dict[str, set[str]]:
        spellings = {name.lower(): name for name in names}
        listed = {key: [name.lower() for name in members] for key, members in _description(own).attributes.items()}
        unknown_members = {name for members in listed.values() for name in members} - spellings.keys()
        if unknown_members:
            raise PuraError(f"{own['dataset.yaml']}: {unknown('sequence', min(unknown_members), names)}")
        return {attribute: {spellings[name] for name in members} for attribute, members in listed.items()}


def flagged_absent(folder: Entry, rows: int) -> np.ndarray:
    """For each label row, whether a file of flags in the sequence's folder says that the target is absent."""
    entries = children(folder)
    absent = np.zeros(rows, bool)
    for name in _ABSENCE.keys() & entries.keys():
        flags = read_numbers(entries[name])
        if len(flags) != rows:
            raise PuraError(f"{entries[name]}: {len(flags)} flags for {rows} label rows; copy it again")
        absent |= flags == _ABSENCE[name]
    return absent


def _refuse_misspelt_stream(target: LabelledFolder, described: Description) -> None:
    """A sequence may lack a stream, but not while it holds something with nearly that stream's name."""
    used = {stream.name.lower() for stream in target.streams if stream}
    entries = children(target.folder)
    others = {}
    for name, entry in entries.items():
        is_folder = not PurePath(name).suffix and entry.is_dir()
        if name not in used and (is_folder or name.endswith(VIDEO_SUFFIXES)):
            others[PurePath(name).stem] = entry.name
    wanted = ((described.visible, _VISIBLE), (described.thermal, _THERMAL))
    for stream, (given, usual) in zip(target.streams, wanted, strict=True):
        if stream is not None:
            continue
        names = [PurePath(given.lower()).stem] if given else [name for name in usual if len(name) >= _LONG_NAME]
        for name in names:
            if close := difflib.get_close_matches(name, others, n=1, cutoff=0.7 if given else 0.85):
                problem = f"{target.folder}: no stream {name!r}; did you mean {others[close[0]]!r}?"
                raise PuraError(f"{problem} Rename it, or name it in dataset.yaml")


def _description(entries: dict[str, Entry]) -> Description:
    from pura.datasets.description import read_description  # pydantic is slow to import, and benchmarks don't need it

    return read_description(entries.get("dataset.yaml"))


def target_of(folder: Entry) -> LabelledFolder:
    """The first target in a sequence's folder."""
    return folder if isinstance(folder, LabelledFolder) else _targets(folder, _description({}))[0]


def _targets(folder: Entry, described: Description) -> list[LabelledFolder]:
    entries = children(folder)
    names = [described.labels.lower()] if described.labels else _LABELS
    single = next((entries[name] for name in names if name in entries), None)
    several = {}
    for name in sorted(entries):
        numbered = _ONE_OF_SEVERAL_TARGETS.fullmatch(name)
        if numbered and entries[name].read_bytes().strip():
            several[f"{folder.name}.{numbered[1]}"] = entries[name]
    files = {folder.name: single} if single else several
    return [
        LabelledFolder(folder, name, file, _streams(folder, entries, described), described.label_step)
        for name, file in files.items()
    ]


def _streams(folder: Entry, entries: dict[str, Entry], described: Description) -> tuple[Entry | None, Entry | None]:
    videos = {name: entry for name, entry in entries.items() if name.endswith(VIDEO_SUFFIXES)}
    sources = videos | {PurePath(name).stem: entry for name, entry in videos.items()}
    sources |= {name: entry for name, entry in entries.items() if not name.endswith(IMAGE_SUFFIXES) and entry.is_dir()}

    def find(given: str | None, usual: Iterable[str]) -> Entry | None:
        names = [given.lower()] if given else usual
        return next((sources[name] for name in names if name in sources), None)

    visible = find(described.visible, _VISIBLE)
    thermal = find(described.thermal, _THERMAL)
    if visible or thermal or described.visible or described.thermal:
        return visible, thermal
    if image_names(folder):
        return folder, None
    if len(videos) == 1:
        (only_video,) = videos.values()
        return only_video, None
    return None, None
