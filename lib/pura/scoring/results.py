"""Scoring one result folder."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pura.datasets.ground_truth import GroundTruth
from pura.datasets.layouts import Labels, has_target
from pura.datasets.rules import Key, LongTermMeasure, Measure
from pura.errors import PuraError, some
from pura.media.tables import read_numbers
from pura.scoring.metrics import long_term_curve, overlap, scored_rows, sequence_curves
from pura.scoring.result_files import confidence_file, find_results, read_result, results_folder, vot_confidence_file

log = logging.getLogger(__name__)
_CLEARLY_SHIFTED = 0.05  # in mean overlap


@dataclass(frozen=True)
class Results:
    """A folder's boxes by sequence, and what it lacks."""

    folder: Path
    boxes: dict[str, np.ndarray]
    missing: list[str]
    short: dict[str, str]
    confidences: dict[str, np.ndarray] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)

    @property
    def gaps(self) -> str:
        missing = f"{len(self.missing)} missing ({some(self.missing)})" if self.missing else ""
        counts = some(f"{name}: {rows}" for name, rows in self.short.items())
        return "; ".join(filter(None, [missing, f"{len(self.short)} short ({counts})" if self.short else ""]))


@dataclass(frozen=True)
class Scores:
    """Rows follow the truth's sequences. One that is missing has no weight."""

    results: Results
    scored: np.ndarray
    curves: dict[Key, np.ndarray]
    weights: dict[Key, np.ndarray]

    def curve(self, measure: Measure, counts: np.ndarray | float = 1) -> np.ndarray:
        """The mean curve, with each sequence taken `counts` times. NaN if none is scored."""
        weights = self.weights[measure.key] * counts
        empty = np.where((self.scored * counts).any(-1), 0, np.nan)[..., None]
        total = weights.sum(-1)[..., None]
        return np.where(total > 0, weights @ self.curves[measure.key] / total.clip(1e-12), empty)

    def score(self, measure: Measure, counts: np.ndarray | float = 1) -> np.ndarray:
        return measure.score(self.curve(measure, counts))

    def by_sequence(self, measure: Measure) -> np.ndarray:
        return np.where(self.scored, measure.score(self.curves[measure.key]), np.nan)


def load_results(folder: Path, truth: GroundTruth, prefix: str | None = None, allow_partial: bool = False) -> Results:
    """Reads a folder's results. Raises `PuraError` if some are missing or short, unless that is allowed."""
    folder = results_folder(folder, truth.dataset)
    files = find_results(folder, truth, prefix)
    if not files:
        example = f"{prefix or ''}{next(iter(truth.labels))}.txt"
        raise PuraError(
            f"{folder}: no {truth.benchmark.title} results such as {example}; check the folder and --dataset_name"
        )
    boxes, short = {}, {}
    for name, path in files.items():
        labels = truth.labels[name]
        boxes[name] = rows = _by_frame(read_result(path, labels.boxes[0, 0]), labels, path)
        needed = truth.labels[name].frames[-1] + 1
        if len(rows) == needed - 1 and name in truth.rule.one_row_short:
            log.warning("%s: one row short, as in some copies of the data set; the common rows count", files[name])
        elif len(rows) < needed:
            short[name] = f"{len(rows)} of {needed} rows"
    results = Results(
        folder,
        boxes,
        [name for name in truth.labels if name not in files],
        short,
        _confidences(folder, boxes, files, truth),
        [*files.values()],
    )
    if results.gaps and not allow_partial:
        raise PuraError(f"{folder}: {results.gaps}; finish the run, or add --allow_partial")
    return results


def _by_frame(rows: np.ndarray, labels: Labels, path: Path) -> np.ndarray:
    """A row for each frame from the first. Other harnesses begin at the first labelled one."""
    start = int(labels.frames[0])
    first = labels.boxes[0, 0]
    early = rows[: start + 1]
    waited = len(rows) > start and (_starts_at(early, first) | ~has_target(early)).all()
    if start and not waited and _starts_at(rows[0], first):
        rows = np.concatenate([np.tile(rows[0], (start, 1)), rows])
    step = int(np.diff(labels.frames).max(initial=1))
    extra = len(rows) - int(labels.frames[-1]) - step
    if extra > 0 and len(labels.frames) > 1:
        counts = f"{path}: {len(rows)} rows for {len(rows) - extra} labelled frames"
        with np.errstate(all="ignore"):
            as_is, moved = (
                np.nan_to_num(overlap(rows[labels.frames + by], labels.boxes[0])).mean() for by in (0, extra)
            )
        if moved > as_is + (0 if _starts_at(rows[start + extra], first) else _CLEARLY_SHIFTED):
            raise PuraError(f"{counts}, and they fit the labels {extra} later; remove what stands before the first box")
        log.warning("%s; those at the end are left out", counts)
    return rows


def _starts_at(rows: np.ndarray, first: np.ndarray) -> np.ndarray:
    return (np.abs(rows - first) <= 1).all(-1)


def _confidences(
    folder: Path, boxes: dict[str, np.ndarray], results: dict[str, Path], truth: GroundTruth
) -> dict[str, np.ndarray]:
    """The confidences in our files, the VOT toolkit's or pytracking's, for the sequences that have one."""
    found = {}
    for name, result in results.items():
        of_pytracking = result.with_name(f"{result.stem}_object_presence_scores.txt")
        candidates = vot_confidence_file(result), confidence_file(folder, name), of_pytracking
        path = next((candidate for candidate in candidates if candidate.exists()), None)
        if path is None:
            continue
        values = read_numbers(path)
        lacking = len(boxes[name]) - len(values)
        # Other harnesses begin at the first labelled frame, and may give that one no value.
        start = int(truth.labels[name].frames[0])
        if lacking not in ((0,) if path == confidence_file(folder, name) else (0, 1, start, start + 1)):
            raise PuraError(f"{path}: {len(values)} values for {len(boxes[name])} boxes; write one a frame")
        found[name] = np.concatenate([np.ones(lacking), values])
    return found


def score_results(results: Results, truth: GroundTruth) -> Scores:
    """Each sequence's curves under the benchmark's rule."""
    rule = truth.rule
    count = len(truth.labels)
    if all(len(labels.frames) == 1 for labels in truth.labels.values()) and truth.benchmark.submits_zip:
        raise PuraError(
            f"only {truth.benchmark.title}'s server has these labels; pura export writes the zip that it takes"
        )
    long_term = [measure for measure in truth.measures if isinstance(measure, LongTermMeasure)]
    curves = {}
    for measure in truth.measures:
        parts = 2 if measure in long_term else 1  # precision, and then recall
        curves[measure.key] = np.zeros((count, parts * (measure.steps + 1)))
    frames = np.zeros(count)
    for row, (name, labels) in enumerate(truth.labels.items()):
        boxes = results.boxes.get(name, np.empty((0, 4)))
        common = labels.before(len(boxes))
        if len(common.frames):
            chosen, labelled = common.frames, common.boxes
            for key, curve in sequence_curves(boxes[chosen], labelled, rule, common.bounds, common.absent).items():
                curves[key][row] = curve
            frames[row] = scored_rows(labelled, rule).sum()
            confidences = results.confidences.get(name, np.ones(len(boxes)))[chosen]
            for measure in long_term:
                curves[measure.key][row] = long_term_curve(
                    boxes[chosen], confidences, labelled[0], measure.thresholds, rule
                )
    weight = frames if rule.pools_frames else np.sign(frames)
    weights = {key: weight * (rows.any(1) if rule.drops_zero_curves else 1) for key, rows in curves.items()}
    return Scores(results, frames > 0, curves, weights)
