// The targets' tracked rows, and what makes a frame worth checking.

const COLUMNS = 8;  // x, y, w, h, confidence, lost, stale, and whether one stream shows nothing in the box
const DOUBTFUL = 0.7;  // a confidence
const MEETING = 0.3;  // the part of the smaller box that another covers
const JUMP = 1;  // of the box's size, from one frame to the next

export class Rows {
  constructor(numbers = new Map(), targets = {}) {
    this.numbers = numbers;  // each target's, by its id
    this.targets = targets;  // the user's edits
  }

  get ids() {
    return [...this.numbers.keys()];
  }

  // A target's row in a frame, or null.
  at(id, frame) {
    const numbers = this.numbers.get(id), start = frame * COLUMNS;
    if (!Number.isFinite(numbers?.[start])) return null;
    const [x, y, w, h, confidence, lost, stale, oneSided] = numbers.subarray(start, start + COLUMNS);
    return {box: [x, y, w, h], confidence, isLost: lost > 0, isStale: stale > 0, isOneSided: oneSided > 0};
  }

  isGiven(id, frame) {
    return frame in (this.targets[id]?.boxes ?? {});
  }

  absentStretch(id, frame) {
    return this.targets[id]?.absent.find(([first, last]) => first <= frame && frame <= last);
  }

  hasJumped(id, frame) {
    const before = this.at(id, frame - 1)?.box, now = this.at(id, frame)?.box;
    if (!before || !now) return false;
    const [[x, y], [nextX, nextY]] = [before, now].map(centerOf);
    return Math.hypot(nextX - x, nextY - y) > JUMP * Math.sqrt(before[2] * before[3]);
  }

  // Why a target's box in a frame is worth checking, as the end of a sentence; or null.
  doubt(id, frame) {
    const row = this.at(id, frame);
    if (!row || this.absentStretch(id, frame)) return null;
    if (row.isLost) return "is lost";
    if (row.confidence < DOUBTFUL) return "is unsure";
    if (row.isOneSided) return "shows in one stream only";
    const meets = other => other !== id && this.at(other, frame) && !this.absentStretch(other, frame) &&
      coveredPart(row.box, this.at(other, frame).box) > MEETING;
    return this.ids.some(meets) ? "meets another" : null;
  }

  // Whether a box that is drawn anew shows another object than this target, which is known to be elsewhere.
  isElsewhere(id, frame, box) {
    const row = this.at(id, frame);
    if (!row || row.isLost || row.isStale || row.confidence < DOUBTFUL) return false;
    return coveredPart(row.box, box) <= (this.isGiven(id, frame) ? MEETING : 0);
  }
}

export function centerOf([x, y, w, h]) {
  return [x + w / 2, y + h / 2];
}

// How much of the smaller box the other covers.
function coveredPart(first, second) {
  const [across, down] = [0, 1].map(axis => {
    const end = Math.min(first[axis] + first[axis + 2], second[axis] + second[axis + 2]);
    return Math.max(end - Math.max(first[axis], second[axis]), 0);
  });
  return across * down / Math.min(first[2] * first[3], second[2] * second[3]);
}
