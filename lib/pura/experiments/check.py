"""Finding everything that would stop a run, before it begins."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from pura.data.images import image_size, read_image
from pura.data.layouts import Layout, has_target
from pura.data.sequence import open_sequence
from pura.data.tables import read_boxes
from pura.data.tree import Entry, children, image_names
from pura.errors import PuraError
from pura.progress import progress
from pura.tracker.inputs import checked_first_box


def find_problems(folders: list[Entry], layout: Layout, for_training: bool, decode: bool = True) -> Iterator[str]:
    """One line a problem. A sequence may have several."""
    with ThreadPoolExecutor() as threads:
        for folder in progress(folders, "checking", unit="sequence"):
            entries = children(folder)
            modalities = [entries[name] for name in layout.folders if name in entries]
            images = [modality / name for modality in modalities for name in image_names(modality)]
            found = [_problem(open_sequence, folder, layout, for_training)]
            found += [_problem(read_boxes, path) for path in layout.label_files(folder)]
            found.append(_problem(_check_boxes, folder, layout, images[:1], for_training))
            found += threads.map(lambda path: _problem(read_image if decode else image_size, path), images)
            yield from dict.fromkeys(filter(None, found))


def _check_boxes(folder: Entry, layout: Layout, first_image: list[Entry], for_training: bool) -> None:
    boxes = layout.read_labels(folder).boxes[0]
    if for_training and not has_target(boxes).any():
        raise PuraError(f"{folder}: every box is empty; label the target, or remove the sequence")
    if first_image and not for_training:
        size = image_size(first_image[0])
        if problem := _problem(checked_first_box, boxes[0], *size):
            raise PuraError(f"{layout.label_files(folder)[0]}: {problem}")


def _problem(check: Callable[..., object], *arguments: object) -> str | None:
    try:
        check(*arguments)
    except PuraError as error:
        return str(error)
    except OSError as error:
        return f"{error.filename}: {error.strerror}; check the file and its permissions"
    return None
