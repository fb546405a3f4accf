"""What the user has marked, and the operations that change it."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

Frame = Annotated[int, Field(ge=1)]
Box = tuple[float, float, float, float]
MOST_TARGETS = 1000


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class TargetEdits(_Strict):
    """One target's keyframes, and the stretches of frames in which it is absent.

    `marks` keeps each act of marking apart, by a number, so that taking one back leaves the frames of the others.
    """

    boxes: dict[Frame, Box] = {}
    absent: list[tuple[Frame, Frame]] = []
    marks: dict[int, list[tuple[Frame, Frame]]] = {}

    @model_validator(mode="after")
    def _mark_given_absences(self) -> "TargetEdits":
        if self.absent and not self.marks:
            self.marks = {0: list(self.absent)}
        return self


class SetBox(_Strict):
    """Sets a keyframe, or removes it. Without a target, it makes a new one."""

    kind: Literal["box"] = "box"
    target: int | None
    frame: Frame
    box: Box | None
    # An undo changes a keyframe only while that is still what its edit left, so it never takes another page's work.
    is_undo: bool = False
    expected: Box | None = None


class SetAbsent(_Strict):
    """Marks a stretch of frames as absent, or as not absent."""

    kind: Literal["absent"] = "absent"
    target: int
    first: Frame
    last: Frame
    absent: bool
    mark: int | None = None  # in an undo, the one mark that changes


Operation = Annotated[SetBox | SetAbsent, Field(discriminator="kind")]


class Edit(_Strict):
    """What one action on a page does. `key` lets the page send it again without having it applied twice."""

    key: Annotated[str, Field(max_length=64)]
    operations: Annotated[list[Operation], Field(max_length=10_000)]


class Applied(_Strict):
    """The answer to an edit: the target that it concerned, and the operations that take it back."""

    target: int | None = None
    undo: list[Operation] = []


class Edits(_Strict):
    """All targets by id. A target exists while it has a keyframe, and an id is never used twice."""

    targets: dict[int, TargetEdits] = {}
    highest_id: int = 0
    highest_mark: int = 0

    def apply(self, operations: list[Operation]) -> Applied:
        applied = Applied()
        for operation in operations:
            if isinstance(operation, SetBox):
                applied.target = self._new_id() if operation.target is None else operation.target
                undo = self._set_box(applied.target, operation)
            else:
                undo = self._set_absent(operation)
            applied.undo = undo + applied.undo
        return applied

    def _new_id(self) -> int:
        self.highest_id = max(self.highest_id, *self.targets, 0) + 1
        return self.highest_id

    def _set_box(self, target_id: int, operation: SetBox) -> list[Operation]:
        target = self.targets.get(target_id, TargetEdits())
        frame = operation.frame
        before = target.boxes.get(frame)
        if before == operation.box or (operation.is_undo and before != operation.expected):
            return []
        undo: list[Operation] = [
            SetBox(target=target_id, frame=frame, box=before, is_undo=True, expected=operation.box)
        ]
        self.highest_id = max(self.highest_id, target_id)
        if operation.box is not None:
            target.boxes[frame] = operation.box
            self.targets[target_id] = target
            if operation.is_undo:  # it brings its own operations for the absences
                return undo
            return undo + self._set_absent(SetAbsent(target=target_id, first=frame, last=frame, absent=False))
        del target.boxes[frame]
        if not target.boxes:
            del self.targets[target_id]
            for mark, stretches in target.marks.items():
                undo += _operations(target_id, stretches, absent=True, mark=mark)
        return undo

    def _set_absent(self, operation: SetAbsent) -> list[Operation]:
        target = self.targets.get(operation.target)
        if target is None:
            return []
        if operation.mark is not None:
            marks = [operation.mark]
        elif operation.absent:
            self.highest_mark += 1
            marks = [self.highest_mark]
        else:
            marks = list(target.marks)
        chosen = _frames_of([(operation.first, operation.last)])
        undo = []
        for mark in marks:
            before = _frames_of(target.marks.pop(mark, []))
            after = before | chosen if operation.absent else before - chosen
            if after:
                target.marks[mark] = _stretches_of(after)
            undo += _operations(operation.target, _stretches_of(before ^ after), not operation.absent, mark)
        target.absent = _stretches_of(set().union(*map(_frames_of, target.marks.values())))
        return undo


def _operations(target: int, stretches: list[tuple[int, int]], absent: bool, mark: int) -> list[Operation]:
    return [SetAbsent(target=target, first=first, last=last, absent=absent, mark=mark) for first, last in stretches]


def _frames_of(stretches: list[tuple[int, int]]) -> set[int]:
    return {frame for first, last in stretches for frame in range(first, last + 1)}


def _stretches_of(frames: set[int]) -> list[tuple[int, int]]:
    """The first and last frame of each unbroken run."""
    firsts = sorted(frame for frame in frames if frame - 1 not in frames)
    lasts = sorted(frame for frame in frames if frame + 1 not in frames)
    return list(zip(firsts, lasts, strict=True))
