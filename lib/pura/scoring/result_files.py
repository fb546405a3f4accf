"""Finding, reading and writing any tracker's result files."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from pura.datasets.ground_truth import GroundTruth
from pura.errors import PuraError, some
from pura.files import write_text
from pura.media.tables import corners_to_boxes, read_boxes
from pura.scoring.vot_files import is_vot_result, read_vot_result


def results_folder(path: Path, dataset: str) -> Path:
    """`path`, or in OSTrack's scheme the data set's folder inside it."""
    if not path.is_dir():
        raise PuraError(f"{path}: no such folder; give the folder that holds one result file a sequence")
    return next((inner for inner in path.iterdir() if inner.name.lower() == dataset and inner.is_dir()), path)


def confidence_file(folder: Path, name: str) -> Path:
    """Where our runs keep a sequence's confidences."""
    return folder / "confidence" / f"{name}.txt"


def vot_confidence_file(result: Path) -> Path:
    """Where the VOT toolkit keeps a result's confidences."""
    return result.with_name(f"{result.stem}_confidence.value")


def find_results(folder: Path, truth: GroundTruth, prefix: str | None) -> dict[str, Path]:
    """The result file of each of the truth's sequences that has one."""
    # Knowing the benchmark's other sequences keeps `redcar` from being taken for `car`.
    known = (*truth.benchmark.official_names(), *truth.labels)
    spellings = {spelling.lower(): name for name in known for spelling in truth.benchmark.result_names(name)}
    by_prefix: dict[str, dict[str, Path]] = defaultdict(dict)
    for path in sorted(folder.iterdir()):
        stem = path.stem.lower()
        if path.name in truth.labels and path.is_dir():  # as GOT-10k and VOT keep them
            for first_run in (path / f"{path.name}_001.txt", path / f"{path.name}_001.bin"):
                if first_run.is_file():
                    by_prefix[""][path.name] = first_run
        elif path.suffix.lower() == ".txt" and not stem.startswith("."):
            cuts = range(len(stem)) if prefix is None else [len(prefix)]
            cut = next((cut for cut in cuts if stem[cut:] in spellings), None)
            if cut is not None and (name := spellings[stem[cut:]]) in truth.labels:
                if other := by_prefix[stem[:cut]].get(name):
                    raise PuraError(f"{path} and {other.name} are both {name}'s result; remove one")
                by_prefix[stem[:cut]][name] = path
    if prefix is None:
        prefix = _only_prefix(folder, by_prefix)
    return by_prefix[prefix.lower()]


def _only_prefix(folder: Path, by_prefix: dict[str, dict[str, Path]]) -> str:
    # Other endings come from sequences outside the test set, whose names merely end like one of its own.
    plausible = [prefix for prefix in by_prefix if not prefix or prefix[-1] in "_-. "]
    most = max(by_prefix, key=lambda prefix: len(by_prefix[prefix]), default="")
    rivals = [prefix for prefix in plausible if 2 * len(by_prefix[prefix]) >= len(by_prefix[most])]
    if len(rivals) > 1:
        raise PuraError(f"{folder}: holds several trackers' files ({some(map(repr, rivals), 6)}); choose with --prefix")
    return rivals[0] if rivals else most


def read_result(path: Path, first_box: np.ndarray | None = None) -> np.ndarray:
    """x, y, w, h. Corner rows are rounded half away from zero, as the toolkits do."""
    if is_vot_result(path):
        boxes = read_vot_result(path)
        boxes[:1] = 0 if first_box is None else first_box
        return boxes
    table = read_boxes(path)
    if table.shape[1] == 4:
        return table
    boxes = corners_to_boxes(table)
    # Rounding to 6 places first keeps a written 10.5 from becoming 10.4999 in the subtraction.
    return np.sign(boxes) * np.floor(np.abs(boxes).round(6) + 0.5)


def write_rows(path: Path, rows: np.ndarray, decimals: int = 2, separator: str = "\t") -> None:
    """Writes a table of numbers atomically."""
    write_text(path, rows_as_text(rows, decimals, separator))


def rows_as_text(rows: np.ndarray, decimals: int, separator: str = "\t") -> str:
    """A table of numbers as lines of text."""
    return "".join(separator.join(f"{value:.{decimals}f}" for value in row) + "\n" for row in rows.tolist())
