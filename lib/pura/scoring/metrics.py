"""One sequence's curves."""

import functools
from collections.abc import Callable

import numpy as np

from pura.data.layouts import has_target
from pura.datasets.rules import Key, LongTermMeasure, MeanOverlap, Measure, Rule


def overlap(boxes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    start = np.maximum(boxes[..., :2], labels[..., :2])
    stop = np.minimum(boxes[..., :2] + boxes[..., 2:], labels[..., :2] + labels[..., 2:])
    shared = _area((stop - start).clip(0))
    return shared / (_area(boxes[..., 2:]) + _area(labels[..., 2:]) - shared)


def center_error(boxes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return _length(_center(boxes) - _center(labels))


def normalized_center_error(boxes: np.ndarray, labels: np.ndarray, least_size: float | None = None) -> np.ndarray:
    # Each is computed as in its toolkit, since errors right on a threshold depend on the order.
    if least_size:
        return _length((_center(boxes) - _center(labels)) / np.maximum(labels[..., 2:], least_size))
    return _length(_center(boxes) / labels[..., 2:] - _center(labels) / labels[..., 2:])


def scored_rows(labels: np.ndarray, rule: Rule) -> np.ndarray:
    """Which of files × rows × 4 labels count."""
    counts = np.ones(labels.shape[1], bool)
    if rule.skips_absent_frames or rule.skips_nan_labels:
        shown = has_target(labels[0]) if rule.skips_absent_frames else ~np.isnan(labels[0]).any(1)
        counts = shown if shown.any() else counts
    counts[0] &= not rule.skips_first_frame
    return counts


def sequence_curves(
    boxes: np.ndarray, labels: np.ndarray, rule: Rule, bounds: tuple[int, int] | None = None
) -> dict[Key, np.ndarray]:
    """The fraction of frames that pass each threshold, for rows × 4 boxes and files × rows × 4 labels."""
    if rule.repeats_over_empty_rows:
        boxes = boxes[np.maximum.accumulate(np.arange(len(boxes)) * has_target(boxes))]
    if rule.first_row_from_label:
        boxes = np.concatenate([labels[0, :1], boxes[1:]])
    if not (counts := scored_rows(labels, rule)).all():
        boxes, labels = boxes[counts], labels[:, counts]
    if bounds:
        boxes, labels = _cut(boxes, bounds), _cut(labels, bounds)
    blank = (labels[0] <= 0).any(1) & rule.blank_labels_are_precise
    measures = (one for one in rule.measures if not isinstance(one, LongTermMeasure))
    with np.errstate(all="ignore"):
        return {measure.key: _curve(measure, boxes, labels, blank) for measure in measures}


def long_term_curve(
    boxes: np.ndarray, confidences: np.ndarray, labels: np.ndarray, thresholds: np.ndarray, rule: Rule
) -> np.ndarray:
    """At each threshold, the mean overlap of the frames that report a box; then that of the frames with the target."""
    shown, reported = has_target(labels), has_target(boxes) & (confidences.clip(0, 1) >= thresholds[:, None])
    reported[:, 0] &= not rule.skips_first_frame  # as in the VOT toolkit, the frame still counts in the recall
    with np.errstate(all="ignore"):
        total = reported @ np.where(shown, np.nan_to_num(overlap(boxes, labels)), 0)
        return np.concatenate([np.where(reported.any(1), total / reported.sum(1), 1), total / max(shown.sum(), 1)])


def _curve(measure: Measure, boxes: np.ndarray, labels: np.ndarray, blank: np.ndarray) -> np.ndarray:
    if not len(boxes):
        return np.zeros(measure.steps + 1)
    if isinstance(measure, MeanOverlap):
        overlaps = np.nan_to_num(overlap(boxes, labels[0]))
        return ((overlaps[:, None] - measure.thresholds) * measure.steps).clip(0, 1).mean(0)
    # With the overlap's sign turned, lower is better for every measure.
    errors: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
        "precision": center_error,
        "normalized_precision": functools.partial(normalized_center_error, least_size=measure.least_size),
    }
    value, sign = errors.get(measure.key, overlap), 1 if measure.key in errors else -1
    best = np.fmin.reduce(sign * value(boxes, labels))
    ordered = np.sort(np.where(blank, -sign, best))  # NaN goes last, and passes nothing
    return ordered.searchsorted(sign * measure.thresholds, "left" if measure.strict else "right") / len(ordered)


def _cut(boxes: np.ndarray, bounds: tuple[int, int]) -> np.ndarray:
    """As GOT-10k's toolkit does it: a box that begins before the image is moved into it."""
    corner = boxes[..., :2].clip(0, bounds)
    return np.concatenate([corner, boxes[..., 2:].clip(0, bounds - corner)], -1)


def _center(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., :2] + (boxes[..., 2:] - 1) / 2


def _area(sizes: np.ndarray) -> np.ndarray:
    return sizes[..., 0] * sizes[..., 1]


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(vectors[..., 0] ** 2 + vectors[..., 1] ** 2)
