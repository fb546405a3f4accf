"""Labelled images in several domains: the CIFAR-C files, folders of images, or clean images corrupted here."""

import functools
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import cv2
import numpy as np

from pura.classification.corruptions import DOMAINS, RECIPES, corrupt
from pura.errors import PuraError, some, unknown
from pura.files import read_text
from pura.media.images import read_image
from pura.media.tree import Entry, children, image_names, visible_entries

CLEAN = "clean"
_SEVERITIES, _MAX_SIDE, _MAX_LIST_BYTES = 5, 2048, 2**27
_SHORT_NAMES = {"elastic": "elastic_transform", "jpeg": "jpeg_compression"}
_GROUP_FOLDERS = {"noise", "blur", "weather", "digital", "extra"}  # ImageNet-C's archives
_IMAGENET_CLASSES = 1000
Reader = Callable[[int], np.ndarray]


@dataclass(frozen=True)
class Images:
    """Every domain shows the same images, so they share their labels."""

    labels: np.ndarray
    domains: dict[str, Reader]  # from an image's number to H × W × 3 in uint8
    clean: Reader | None  # if the uncorrupted images are at hand

    @property
    def note(self) -> str:
        if not self.clean:
            return "The corrupted images were read from files."
        frost = " Frost is an approximation, from drawn textures." if "frost" in self.domains else ""
        made = "The corruptions were made here by the CIFAR-C recipe at severity 5; they are not the published files."
        return made + frost

    def take(self, chosen: np.ndarray) -> "Images":
        def within(read: Reader) -> Reader:
            return lambda index: read(chosen[index])

        domains = {name: within(read) for name, read in self.domains.items()}
        return Images(self.labels[chosen], domains, self.clean and within(self.clean))

    def split(self) -> tuple["Images", "Images"]:
        """The images for the stream, and every fifth of each class as source data."""
        is_source = np.zeros(len(self.labels), bool)
        for label in np.unique(self.labels):
            is_source[np.flatnonzero(self.labels == label)[4::5]] = True
        if not is_source.any():
            raise PuraError("no class has 5 images, so none can be set aside as source data; give --clean_data")
        return self.take(np.flatnonzero(~is_source)), self.take(np.flatnonzero(is_source))


def open_images(
    path: Path,
    domains: Sequence[str] | None,
    side: int,
    seed: int = 0,
    severity: int | None = None,
    subset: Path | None = None,
    classes: int | None = None,
) -> Images:
    """Opens the images of some domains.

    Args:
        side: The size that image files are brought to. Arrays stay as they are.
        severity: By default 5, or the only one that the data has.
        subset: A file that lists image files.
        classes: The network's number of classes. Class folders may be only some of them.
    """
    if side > _MAX_SIDE:
        raise PuraError(f"an image size of {side} is over the limit of {_MAX_SIDE}; lower --image_size")
    if not path.exists():
        raise PuraError(f"{path}: no such file or folder; check --data")
    entries = children(path) if path.is_dir() else {}
    if subset and (not entries or "labels.npy" in entries):
        raise PuraError(f"{path}: arrays have no file names to choose by; leave out --subset")
    if "labels.npy" in entries:
        return _from_arrays(path, domains, severity)
    for group in entries.keys() & _GROUP_FOLDERS:
        if entries[group].is_dir() and any(entry.is_dir() for entry in visible_entries(entries[group])):
            entries |= children(entries.pop(group))
    read_classes = functools.partial(_class_folders, side=side, subset=subset, count=classes)
    if entries.keys() & set(DOMAINS):
        return _from_domain_folders(entries, domains, severity, read_classes)
    labels, clean = read_classes(path) if path.is_dir() else _archive(path)
    if severity not in (None, _SEVERITIES):
        raise PuraError(
            f"clean images are corrupted at severity {_SEVERITIES} only; for others, give the CIFAR-C files"
        )

    def corrupted(domain: str) -> Reader:
        # Seeded for each image, so that every method sees the same pixels.
        return lambda index: corrupt(clean(index), domain, np.random.default_rng([seed, DOMAINS.index(domain), index]))

    chosen = _chosen(domains, [*RECIPES, CLEAN])
    return Images(labels, {name: clean if name == CLEAN else corrupted(name) for name in chosen}, clean)


def _chosen(wanted: Sequence[str] | None, offered: list[str]) -> list[str]:
    if not wanted:
        return [name for name in DOMAINS if name in offered] or offered
    names = [_SHORT_NAMES.get(name, name) for name in (typed.lower().replace("-", "_") for typed in wanted)]
    for name in names:
        if name in DOMAINS and name not in offered:
            raise PuraError(f"{name} is not in this data; leave it out, or add its files")
        if name not in offered:
            raise unknown("domain", name, offered)
        if names.count(name) > 1:
            raise PuraError(f"the domain {name} is given twice; give each once")
    return names


def _from_arrays(folder: Path, domains: Sequence[str] | None, severity: int | None) -> Images:
    files = {path.stem.lower(): path for path in sorted(folder.iterdir()) if path.suffix.lower() == ".npy"}
    labels_file = files.pop("labels")
    labels = _checked_labels(_load(labels_file), labels_file)
    if not files:
        raise PuraError(f"{folder}: labels.npy is the only array; add files such as shot_noise.npy")
    each = len(labels) // _SEVERITIES
    # The published files hold the test set five times, once for each severity.
    is_stacked = each and np.array_equal(labels, np.tile(labels[:each], _SEVERITIES))
    level = severity or _SEVERITIES
    if not is_stacked and level != _SEVERITIES:
        raise _has_one_severity(folder)
    rows = slice((level - 1) * each, level * each) if is_stacked else slice(None)
    arrays = {name: _checked_images(_load(files[name]), labels, files[name]) for name in _chosen(domains, list(files))}
    return Images(labels[rows], {name: array[rows].__getitem__ for name, array in arrays.items()}, None)


def _from_domain_folders(
    entries: dict[str, Entry],
    domains: Sequence[str] | None,
    severity: int | None,
    read_classes: Callable[[Entry], tuple[np.ndarray, Reader]],
) -> Images:
    """ImageNet-C's layout: domain/severity/class/image, where the severity's folder may be left out."""
    readers = {}
    first = None
    for name in _chosen(domains, [name for name, entry in entries.items() if entry.is_dir()]):
        labels, readers[name] = read_classes(_at_severity(entries[name], severity))
        if first is not None and not np.array_equal(labels, first):
            raise PuraError(
                f"{entries[name]}: its classes or their sizes differ from the other domains'; extract it again"
            )
        first = labels
    return Images(labels, readers, None)


def _at_severity(domain: Entry, severity: int | None) -> Entry:
    """The folder that holds a domain's class folders."""
    levels = {
        int(name): entry
        for name, entry in children(domain).items()
        if name.isdecimal() and entry.is_dir() and any(inner.is_dir() for inner in visible_entries(entry))
    }
    if not levels:
        if severity not in (None, _SEVERITIES):
            raise _has_one_severity(domain)
        return domain
    wanted = severity or (min(levels) if len(levels) == 1 else _SEVERITIES)
    if wanted not in levels:
        raise PuraError(
            f"{domain}: it has no severity {wanted}; choose --severity from {some(map(str, sorted(levels)))}"
        )
    return levels[wanted]


def _has_one_severity(data: Entry) -> PuraError:
    return PuraError(f"{data}: it has one level of corruption, so --severity has no effect; leave it out")


def _labels_of(names: list[str], count: int | None, folder: Entry) -> list[int]:
    """The class of each of the sorted folders. Their places tell it only if they are all of the network's classes."""
    if count is None or len(names) >= count or not names:
        return list(range(len(names)))
    if all(name.isdecimal() for name in names):
        return list(map(int, names))
    if count == _IMAGENET_CLASSES:
        from timm.data import ImageNetInfo

        synsets = {name: label for label, name in enumerate(ImageNetInfo().label_names())}
        if all(name.lower() in synsets for name in names):
            return [synsets[name.lower()] for name in names]
    problem = f"{len(names)} class folders for a model with {count} classes"
    raise PuraError(f"{folder}: {problem}; name each folder by its class's number, counted from 0")


def _class_folders(folder: Entry, side: int, subset: Path | None, count: int | None) -> tuple[np.ndarray, Reader]:
    classes = sorted((entry for entry in visible_entries(folder) if entry.is_dir()), key=lambda entry: entry.name)
    if all(entry.name.isdecimal() for entry in classes):
        classes.sort(key=lambda entry: int(entry.name))
    labels = _labels_of([entry.name for entry in classes], count, folder)
    files = [(label, entry / name) for label, entry in zip(labels, classes, strict=True) for name in image_names(entry)]
    if not files:
        raise PuraError(f"{folder}: no labelled images; give a folder with one folder a class, or the CIFAR-C files")
    if subset:
        files = _listed(files, subset, folder)

    def read(index: int) -> np.ndarray:
        image = read_image(files[index][1])
        short = min(image.shape[:2])
        top, left = ((length - short) // 2 for length in image.shape[:2])
        return cv2.resize(image[top : top + short, left : left + short], (side, side), interpolation=cv2.INTER_AREA)

    return np.array([label for label, _ in files]), read


def _listed(files: list[tuple[int, Entry]], subset: Path, folder: Entry) -> list[tuple[int, Entry]]:
    """RobustBench's list has a line `class/image` for each."""

    def key(text: str) -> tuple[str, str]:
        path = PureWindowsPath(text.strip().lower())  # it takes either slash
        return path.parent.name, path.stem

    wanted = {key(line): line.strip() for line in read_text(subset, _MAX_LIST_BYTES).splitlines() if line.strip()}
    found = {key(str(file)): (label, file) for label, file in files}
    if missing := [line for name, line in wanted.items() if name not in found]:
        raise PuraError(
            f"{subset}: {folder} lacks {some(missing, 2)}; list one class/image a line, or extract it again"
        )
    if not wanted:
        raise PuraError(f"{subset}: empty; list one class/image a line")
    return [file for name, file in found.items() if name in wanted]


def _archive(path: Path) -> tuple[np.ndarray, Reader]:
    content = _load(path)
    if not isinstance(content, dict) or not {"images", "labels"} <= content.keys():
        raise PuraError(f"{path}: give an .npz with the arrays images and labels, or the folder of the CIFAR-C files")
    labels = _checked_labels(content["labels"], path)
    return labels, _checked_images(content["images"], labels, path).__getitem__


def _load(path: Path) -> Any:
    try:
        content = np.load(path, mmap_mode="r")
        return content if isinstance(content, np.ndarray) else dict(content)
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise PuraError(f"{path}: cut short, or not plain NumPy arrays; copy or save it again") from None


def _checked_labels(labels: np.ndarray, source: Path) -> np.ndarray:
    if labels.dtype.kind not in "iu" or not labels.size or labels.size != len(labels) or labels.min() < 0:
        raise PuraError(f"{source}: the labels must be one whole number an image, counted from 0")
    return np.array(labels, np.int64).ravel()


def _checked_images(images: np.ndarray, labels: np.ndarray, source: Path) -> np.ndarray:
    if images.dtype != np.uint8 or images.ndim != 4 or (len(images), images.shape[3]) != (len(labels), 3):
        raise PuraError(
            f"{source}: the images are {images.shape} {images.dtype}; save {len(labels)} x H x W x 3 in uint8"
        )
    return images
