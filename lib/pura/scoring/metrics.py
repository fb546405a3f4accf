"""One sequence's curves."""

import numpy as np

from pura.datasets.layouts import has_target
from pura.datasets.rules import Key, LongTermMeasure, MeanOverlap, Measure, Rule


def overlap(boxes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The IoU of boxes and labels, both as x, y, w, h on the last axis."""
    start = np.maximum(boxes[..., :2], labels[..., :2])
    stop = np.minimum(boxes[..., :2] + boxes[..., 2:], labels[..., :2] + labels[..., 2:])
    shared = _area((stop - start).clip(0))
    return shared / (_area(boxes[..., 2:]) + _area(labels[..., 2:]) - shared)


def center_error(boxes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The distance in pixels between the centres of boxes and labels."""
    return _length(_center(boxes) - _center(labels))


def normalized_center_error(boxes: np.ndarray, labels: np.ndarray, least_size: float | None = None) -> np.ndarray:
    """That distance in units of the label's width and height."""
    # Each is computed as in its toolkit, since errors right on a threshold depend on the order.
    if least_size:
        return _length((_center(boxes) - _center(labels)) / np.maximum(labels[..., 2:], least_size))
    return _length(_center(boxes) / labels[..., 2:] - _center(labels) / labels[..., 2:])


def scored_rows(labels: np.ndarray, rule: Rule) -> np.ndarray:
    """Which of files × rows × 4 labels count."""
    counts = np.ones(labels.shape[1], bool)
    shown = has_target(labels[0])
    if rule.skips_absent_frames and shown.any():
        counts = shown
    if rule.skips_first_frame:
        counts[0] = False
    return counts


def sequence_curves(
    boxes: np.ndarray,
    labels: np.ndarray,
    rule: Rule,
    bounds: tuple[int, int] | None = None,
    absent: np.ndarray | None = None,
) -> dict[Key, np.ndarray]:
    """For each of the rule's measures, the fraction of frames that pass each threshold.

    Args:
        boxes: The result, rows × 4.
        labels: Label files × rows × 4.
        bounds: The image's width and height, to which both are cut.
        absent: For each row, whether it counts and passes nothing.
    """
    if rule.repeats_over_empty_rows:
        stays = has_target(boxes) | np.isnan(labels[0]).any(1)
        boxes = boxes[np.maximum.accumulate(np.where(stays, np.arange(len(boxes)), 0))]
    if rule.first_row_from_label:
        boxes = np.concatenate([labels[0, :1], boxes[1:]])
    if rule.rounds_boxes:
        boxes, labels = boxes.round(), labels.round()
    blank = ~(labels[0] > 0).all(1)
    fails = np.zeros(len(boxes), bool) if absent is None else absent
    if rule.blank_labels_fail:
        fails = fails | blank
    counts = scored_rows(labels, rule)
    only_precise = (blank & rule.blank_labels_are_precise)[counts]
    boxes = boxes[counts]
    labels = labels[:, counts]
    fails = fails[counts]
    if bounds:
        boxes, labels = _cut(boxes, bounds), _cut(labels, bounds)
    measures = (measure for measure in rule.measures if not isinstance(measure, LongTermMeasure))
    with np.errstate(all="ignore"):
        return {measure.key: _curve(measure, boxes, labels, only_precise, fails) for measure in measures}


def long_term_curve(
    boxes: np.ndarray, confidences: np.ndarray, labels: np.ndarray, thresholds: np.ndarray, rule: Rule
) -> np.ndarray:
    """At each threshold, the mean overlap of the frames that report a box; then that of the frames with the target."""
    shown = has_target(labels)
    reported = has_target(boxes) & (confidences.clip(0, 1) >= thresholds[:, None])
    reported[:, 0] &= not rule.skips_first_frame  # as in the VOT toolkit, the frame still counts in the recall
    with np.errstate(all="ignore"):
        total = reported @ np.where(shown, np.nan_to_num(overlap(boxes, labels)), 0)
        return np.concatenate([np.where(reported.any(1), total / reported.sum(1), 1), total / max(shown.sum(), 1)])


def _curve(
    measure: Measure, boxes: np.ndarray, labels: np.ndarray, only_precise: np.ndarray, fails: np.ndarray
) -> np.ndarray:
    if not len(boxes):
        return np.zeros(measure.steps + 1)
    if isinstance(measure, MeanOverlap):
        overlaps = np.nan_to_num(overlap(boxes, labels[0]))
        return ((overlaps[:, None] - measure.thresholds) * measure.steps).clip(0, 1).mean(0)
    # With the overlap's sign turned, lower is better for every measure.
    sign = 1
    if measure.key == "precision":
        errors = center_error(boxes, labels)
    elif measure.key == "normalized_precision":
        errors = normalized_center_error(boxes, labels, measure.least_size)
    else:
        sign = -1
        errors = -overlap(boxes, labels)
    best = np.fmin.reduce(errors)
    best[only_precise] = -sign
    best[fails] = np.nan  # it sorts last, and passes nothing
    passed = np.sort(best).searchsorted(sign * measure.thresholds, "left" if measure.strict else "right")
    return passed / len(best)


def _cut(boxes: np.ndarray, bounds: tuple[int, int]) -> np.ndarray:
    """Cuts boxes to the image as GOT-10k's toolkit does: one that begins outside is moved in."""
    corner = boxes[..., :2].clip(0, bounds)
    return np.concatenate([corner, boxes[..., 2:].clip(0, bounds - corner)], -1)


def _center(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., :2] + (boxes[..., 2:] - 1) / 2


def _area(sizes: np.ndarray) -> np.ndarray:
    return sizes[..., 0] * sizes[..., 1]


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(vectors[..., 0] ** 2 + vectors[..., 1] ** 2)
