"""Scoring one result folder."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pura.datasets.ground_truth import GroundTruth
from pura.datasets.rules import Key, Measure
from pura.errors import PuraError, some
from pura.scoring.metrics import sequence_curves
from pura.scoring.result_files import find_results, read_result, results_folder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Results:
    """A folder's boxes by sequence, and what it lacks."""

    folder: Path
    boxes: dict[str, np.ndarray]
    missing: list[str]
    short: dict[str, str]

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
    folder = results_folder(folder, truth.dataset)
    files = find_results(folder, truth.labels, truth.benchmark.official_names(), prefix)
    if not files:
        example = f"{prefix or ''}{next(iter(truth.labels))}.txt"
        raise PuraError(
            f"{folder}: no {truth.benchmark.title} results such as {example}; check the folder and --dataset_name"
        )
    boxes, short = {name: read_result(path) for name, path in files.items()}, {}
    for name, rows in boxes.items():
        needed = truth.labels[name].frames[-1] + 1
        if len(rows) == needed - 1 and name in truth.rule.one_row_short:
            log.warning("%s: one row short, as in some copies of the data set; the common rows count", files[name])
        elif len(rows) < needed:
            short[name] = f"{len(rows)} of {needed} rows"
    results = Results(folder, boxes, [name for name in truth.labels if name not in files], short)
    if results.gaps and not allow_partial:
        raise PuraError(f"{folder}: {results.gaps}; finish the run, or add --allow_partial")
    return results


def score_results(results: Results, truth: GroundTruth) -> Scores:
    rule, count = truth.rule, len(truth.labels)
    curves = {measure.key: np.zeros((count, measure.steps + 1)) for measure in rule.measures}
    frames = np.zeros(count)
    for row, (name, labels) in enumerate(truth.labels.items()):
        boxes = results.boxes.get(name, np.empty((0, 4)))
        frames[row] = common = int((labels.frames < len(boxes)).sum())
        if common:
            for key, curve in sequence_curves(boxes[labels.frames[:common]], labels.boxes[:, :common], rule).items():
                curves[key][row] = curve
    weight = frames if rule.pools_frames else np.sign(frames)
    weights = {key: weight * (rows.any(1) if rule.drops_zero_curves else 1) for key, rows in curves.items()}
    return Scores(results, frames > 0, curves, weights)
