"""Results in the folders, names and rows that the MATLAB toolkits read."""

import logging
import re
import zipfile
from pathlib import Path

import numpy as np

from pura.datasets.ground_truth import GroundTruth
from pura.errors import PuraError
from pura.files import atomic, write_text
from pura.media.tables import read_numbers
from pura.scoring.result_files import rows_as_text, vot_confidence_file, write_rows
from pura.scoring.results import Results, load_results, score_results

log = logging.getLogger(__name__)


def export_results(results: Results, truth: GroundTruth, tracker: str, output: Path) -> Path:
    """Write under `output`, which stands for the toolkit's root. Returns the folder of the files."""
    if re.search(r"[/\\]|^\.*$", tracker):
        raise PuraError(f"{tracker!r} cannot be part of a file name; choose another --tracker_name")
    benchmark = truth.benchmark
    paths = {name: output / benchmark.toolkit_file.format(tracker=tracker, sequence=name) for name in results.boxes}
    folder = next(iter(paths.values())).parents[benchmark.toolkit_file.count("{sequence}") - 1]
    written = list(paths.values())
    if folder.resolve() == results.folder.resolve():
        raise PuraError(f"{folder}: the export would go among its own sources; choose another --output_dir")
    for name, boxes in results.boxes.items():
        if name in truth.rule.one_row_short and len(boxes) == truth.labels[name].frames[-1]:
            log.warning("%s: the last row is written twice, since the toolkit stops at a short file", paths[name])
            boxes = np.concatenate([boxes, boxes[-1:]])
        boxes = boxes[truth.labels[name].frames[0] :]  # the toolkits begin at the first labelled frame
        rows = _corners(boxes) if benchmark.toolkit_corners else boxes
        if benchmark.toolkit_is_vot:
            confidences = results.confidences.get(name, np.ones(len(boxes)))[1:, None]
            write_text(paths[name], "1\n" + rows_as_text(rows[1:], 4, ","))
            write_text(vot_confidence_file(paths[name]), "\n" + rows_as_text(confidences, 4))
        else:
            write_rows(paths[name], rows, decimals=4, separator=benchmark.toolkit_separator)
        if benchmark.toolkit_times:
            usual = results.folder / f"{name}_time.txt", results.folder / name / f"{name}_time.txt"
            timed = next(filter(Path.exists, usual), None)
            written.append(paths[name].with_name(benchmark.toolkit_times.format(sequence=name)))
            write_rows(written[-1], (read_numbers(timed) if timed else np.zeros(len(boxes)))[:, None], decimals=8)
    if benchmark.submits_zip:
        with atomic(submission_of(folder)) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as archive:
            for path in written:
                archive.write(path, path.relative_to(folder))
    warning = folder / f"{tracker}.PARTIAL"
    if results.gaps:
        write_text(warning, f"PARTIAL: {results.gaps}\n")
    else:
        warning.unlink(missing_ok=True)
    return folder


def submission_of(folder: Path) -> Path:
    """The zip file for a server, beside an exported folder."""
    return folder.with_name(f"{folder.name}.zip")


def toolkit_scores(folder: Path, truth: GroundTruth, tracker: str) -> str:
    """What the toolkit will print for an export. Its rounding of corners can move a score."""
    prefix = Path(truth.benchmark.toolkit_file.format(tracker=tracker, sequence="")).name.removesuffix(".txt")
    scores = score_results(load_results(folder, truth, prefix, allow_partial=True), truth)
    return ", ".join(f"{measure.name} {100 * scores.score(measure):.1f}" for measure in truth.rule.measures)


def _corners(boxes: np.ndarray) -> np.ndarray:
    x, y, w, h = boxes.T
    return np.stack([x, y, x + w, y, x + w, y + h, x, y + h], 1)
