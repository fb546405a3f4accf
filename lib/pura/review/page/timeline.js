// One target over time: its confidence, where it is stale, lost or absent, and the user's boxes.

const LOST = "#ff6b6b", ABSENT = "#5b646f", JUMP = "#ff922b";
const STALE_OPACITY = 0.35;

// `open` is the first and last frame of a stretch that the user is marking as absent, if there is one.
export function drawTimeline(canvas, footage, rows, {id, color, open}, frame) {
  const {clientWidth: width, clientHeight: height} = canvas, pen = canvas.getContext("2d");
  const {first, last} = footage, place = number => (number - first) / Math.max(last - first, 1) * (width - 1);
  const fillFrames = ([from, to]) => pen.fillRect(place(from - .5) - 1, 0, place(to + .5) - place(from - .5) + 2, height);
  Object.assign(canvas, {width: width * devicePixelRatio, height: height * devicePixelRatio});
  pen.scale(devicePixelRatio, devicePixelRatio);
  for (let x = 0; x < width; x++) {
    // A pixel shows the worst of its frames, so that no short loss hides.
    const [from, to] = [x - .5, x + .5].map(at => Math.round(first + at / (width - 1) * (last - first)));
    const found = Array.from({length: to - from + 1}, (_, index) => rows.at(id, from + index)).filter(Boolean);
    if (!found.length) continue;
    const isLost = found.some(row => row.isLost);
    const bar = isLost ? height : Math.min(1, ...found.map(row => row.confidence)) * (height - 10);
    Object.assign(pen, {fillStyle: isLost ? LOST : color, globalAlpha: found.some(row => row.isStale) ? STALE_OPACITY : 1});
    pen.fillRect(x, height - bar, 1, bar);
  }
  Object.assign(pen, {fillStyle: ABSENT, globalAlpha: 0.7});
  if (open) fillFrames(open);
  pen.globalAlpha = 1;
  rows.targets[id].absent.forEach(fillFrames);
  pen.fillStyle = JUMP;
  for (let number = first + 1; number <= last; number++) {
    if (rows.hasJumped(id, number)) pen.fillRect(place(number) - 1, 0, 3, height);
  }
  Object.assign(pen, {fillStyle: "#fff", font: "11px system-ui", textAlign: "center"});
  for (const number of Object.keys(rows.targets[id].boxes)) pen.fillText("◆", Math.max(place(number), 4), 9);
  pen.fillRect(place(frame), 0, 1, height);
}
