"""One sequence's curves."""

import numpy as np

from pura.data.layouts import has_target
from pura.datasets.rules import Key, Measure, Rule


def overlap(boxes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    start = np.maximum(boxes[..., :2], labels[..., :2])
    stop = np.minimum(boxes[..., :2] + boxes[..., 2:], labels[..., :2] + labels[..., 2:])
    shared = _area((stop - start).clip(0))
    return shared / (_area(boxes[..., 2:]) + _area(labels[..., 2:]) - shared)


def center_error(boxes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return _length(_center(boxes) - _center(labels))


def normalized_center_error(boxes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    # Each centre is divided on its own, as in the toolkit: errors right on a threshold depend on it.
    return _length(_center(boxes) / labels[..., 2:] - _center(labels) / labels[..., 2:])


def sequence_curves(boxes: np.ndarray, labels: np.ndarray, rule: Rule) -> dict[Key, np.ndarray]:
    """The fraction of frames that pass each threshold, for rows × 4 boxes and files × rows × 4 labels."""
    if rule.repeats_over_empty_rows:
        boxes = boxes[np.maximum.accumulate(np.arange(len(boxes)) * has_target(boxes))]
    if rule.first_row_from_label:
        boxes = np.concatenate([labels[0, :1], boxes[1:]])
    if rule.skips_absent_frames and (shown := has_target(labels[0])).any():
        boxes, labels = boxes[shown], labels[:, shown]
    blank = (labels[0] <= 0).any(1) & rule.blank_labels_are_precise
    with np.errstate(all="ignore"):
        return {measure.key: _curve(measure, boxes, labels, blank) for measure in rule.measures}


def long_term_curve(
    boxes: np.ndarray, confidences: np.ndarray, labels: np.ndarray, thresholds: np.ndarray
) -> np.ndarray:
    """At each threshold, the mean overlap of the frames that report a box; then that of the frames with the target."""
    shown, reported = has_target(labels), has_target(boxes) & (confidences.clip(0, 1) >= thresholds[:, None])
    with np.errstate(all="ignore"):
        total = reported @ np.where(shown, np.nan_to_num(overlap(boxes, labels)), 0)
        return np.concatenate([np.where(reported.any(1), total / reported.sum(1), 1), total / max(shown.sum(), 1)])


def _curve(measure: Measure, boxes: np.ndarray, labels: np.ndarray, blank: np.ndarray) -> np.ndarray:
    # With the overlap's sign turned, lower is better for every measure.
    value, sign = {
        "precision": (center_error, 1),
        "normalized_precision": (normalized_center_error, 1),
        "success": (overlap, -1),
    }[measure.key]
    best = np.fmin.reduce(sign * value(boxes, labels))
    ordered = np.sort(np.where(blank, -sign, best))  # NaN goes last, and passes nothing
    return ordered.searchsorted(sign * measure.thresholds, "left" if measure.strict else "right") / len(ordered)


def _center(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., :2] + (boxes[..., 2:] - 1) / 2


def _area(sizes: np.ndarray) -> np.ndarray:
    return sizes[..., 0] * sizes[..., 1]


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(vectors[..., 0] ** 2 + vectors[..., 1] ** 2)
