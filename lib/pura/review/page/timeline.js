// One target over time: its confidence, where it is lost or absent, the user's boxes, and the cameras' events.

export const COLUMNS = 6;  // of a row: x, y, w, h, confidence, lost

const JUMP = 1;  // of the box's size, from one frame to the next

// Whether a target's box is far from where it was in the frame before.
export function hasJumped(rows, number) {
  const [x, y, w, h] = rows.slice((number - 1) * COLUMNS, number * COLUMNS);
  const [nextX, nextY, nextW, nextH] = rows.slice(number * COLUMNS, (number + 1) * COLUMNS);
  return Math.hypot(nextX + nextW / 2 - x - w / 2, nextY + nextH / 2 - y - h / 2) > JUMP * Math.sqrt(w * h);
}

export function drawTimeline(canvas, footage, {rows, edits, color}, events, frame) {
  const {clientWidth: width, clientHeight: height} = canvas, pen = canvas.getContext("2d");
  const {first, last} = footage, place = number => (number - first) / Math.max(last - first, 1) * (width - 1);
  Object.assign(canvas, {width: width * devicePixelRatio, height: height * devicePixelRatio});
  pen.scale(devicePixelRatio, devicePixelRatio);
  for (let x = 0; x < width; x++) {
    // A pixel shows the worst of its frames, so that no short loss hides.
    const [from, to] = [x - .5, x + .5].map(at => Math.round(first + at / (width - 1) * (last - first)));
    let lowest = Infinity, isLost = false;
    for (let number = Math.max(from, first); number <= Math.min(to, last); number++) {
      if (Number.isFinite(rows[number * COLUMNS])) {
        lowest = Math.min(lowest, rows[number * COLUMNS + 4]);
        isLost ||= rows[number * COLUMNS + 5] > 0;
      }
    }
    const bar = isLost ? height : Math.min(lowest, 1) * (height - 10);
    pen.fillStyle = isLost ? "#ff6b6b" : color;
    if (lowest < Infinity) pen.fillRect(x, height - bar, 1, bar);
  }
  pen.fillStyle = "#5b646f";
  for (const [from, to] of edits.absent) pen.fillRect(place(from - .5) - 1, 0, place(to + .5) - place(from - .5) + 2, height);
  pen.fillStyle = "#ff922b";
  for (let number = first + 1; number <= last; number++) {
    if (hasJumped(rows, number)) pen.fillRect(place(number) - 1, 0, 3, height);
  }
  pen.fillStyle = "#ffd43b";
  for (const [number] of events) pen.fillRect(place(number) - 1, 0, 3, height);
  Object.assign(pen, {fillStyle: "#fff", font: "11px system-ui", textAlign: "center"});
  for (const number of Object.keys(edits.boxes)) pen.fillText("◆", Math.max(place(number), 4), 9);
  pen.fillRect(place(frame), 0, 1, height);
}
