"""Finding everything that would stop a run, before it begins."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from pura.datasets.benchmark import Benchmark
from pura.datasets.layouts import has_target
from pura.datasets.sequence import frames_in, read_frame
from pura.errors import PuraError
from pura.media.images import check_image, image_size, read_image
from pura.media.tables import read_boxes
from pura.media.tree import Entry, image_names
from pura.progress import progress
from pura.tracker.inputs import checked_first_box


def find_problems(folders: list[Entry], benchmark: Benchmark, for_training: bool, decode: bool = True) -> Iterator[str]:
    """Yields a line for each problem in these sequences."""
    with ThreadPoolExecutor() as threads:
        for folder in progress(folders, "checking", unit="sequence"):
            streams = benchmark.streams(folder)
            images = [stream / name for stream in streams if stream.is_dir() for name in image_names(stream)]
            found = [_problem(benchmark.open, folder, for_training)]
            found += [_problem(read_boxes, path) for path in benchmark.label_files(folder)]
            found.append(_problem(_check_boxes, folder, benchmark, streams[:1], for_training))
            found += threads.map(lambda path: _problem(check_image if decode else image_size, path), images)
            found += [_problem(_decode_all, stream) for stream in streams if decode and not stream.is_dir()]
            yield from dict.fromkeys(filter(None, found))


def _check_boxes(folder: Entry, benchmark: Benchmark, first_stream: list[Entry], for_training: bool) -> None:
    boxes = benchmark.labels(folder).boxes[0]
    if for_training and not has_target(boxes).any():
        raise PuraError(f"{folder}: every box is empty; label the target, or remove the sequence")
    if first_stream and not for_training and (frames := frames_in(first_stream[0])):
        height, width = read_frame(frames[0]).shape[:2]
        if problem := _problem(checked_first_box, boxes[0], width, height):
            raise PuraError(f"{benchmark.label_files(folder)[0]}: {problem}")


def _decode_all(video: Entry) -> None:
    for _ in frames_in(video).images(read_image, 0):
        pass


def _problem(check: Callable[..., object], *arguments: object) -> str | None:
    try:
        check(*arguments)
    except PuraError as error:
        return str(error)
    except OSError as error:
        return f"{error.filename}: {error.strerror}; check the file and its permissions"
    return None
