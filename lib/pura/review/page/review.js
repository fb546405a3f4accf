// The page's state and commands. Every edit goes to the server at once, which keeps it and tracks again.

import {drawSpans, spansOf} from "./events.js";
import {Player} from "./player.js";
import {Rows, centerOf} from "./rows.js";
import {Unreachable, ask, pause, sendEdit} from "./server.js";
import {drawTimeline} from "./timeline.js";
import {Views} from "./views.js";

const COLORS = ["#3fb6ff", "#51cf66", "#cc8cff", "#ff922b", "#22d3c5", "#f783ac"];
const NUDGE_PAUSE = 300, BUSY_POLL = 250, IDLE_POLL = 1000;  // milliseconds
const $ = id => document.getElementById(id);
const undone = [], redone = [];  // this page's own edits, each as the operations that take it back
const unsent = new Set();  // the operations that set a box, until the server has confirmed them
let rows = new Rows();
let state = {targets: {}, events: [], waiting: []};
let chosen = null;  // the target that edits go to. With null, the next box is a new target.
let absentFrom = null, nudging = null;
let error = "", outage = "", notice = null;  // a notice has a text, and lasts while its frame is shown
let hasSeenUnchecked = false, lastDoubtful = null;
let queue = Promise.resolve(), pending = 0, unconfirmed = 0;

const footage = await (await ask("footage")).json();
const player = new Player(footage, {show, fail, render});
const views = new Views($("views"), footage, {boxes, choose, place, pause: () => player.pause(), isAdding: () => chosen === null});

// One request at a time, so that each edit builds on the one before. `request` gives the server's state.
function send(request, isQuiet = false) {
  if (!isQuiet) pending++;
  showBusy();
  return queue = queue.then(async () => {
    try {
      await accept(await request());
      if (outage) player.reload();
      outage = "";
    } catch (failure) {
      fail(failure);
    }
    if (!isQuiet) pending--;
    render();
  });
}

function fail(failure) {
  if (failure instanceof Unreachable) outage = failure.message;
  else error = failure.message;
}

// The server tracks outward from the frame that it is told of.
async function askState(path = "state", options = {}) {
  return (await ask(`${path}?frame=${player.wanted}`, options)).json();
}

function showBusy() {
  $("timelines").setAttribute("aria-busy", Boolean(pending || state.job || state.is_watching));
}

async function accept(next) {
  const boxCount = () => rows.ids.filter(id => rows.at(id, player.shown)).length, before = boxCount();
  if (next.revision !== state.revision) {
    const numbersOf = async id => [id, new Float32Array(await (await ask(`rows/${id}`)).arrayBuffer())];
    rows = new Rows(new Map(await Promise.all(Object.keys(next.targets).map(numbersOf))), next.targets);
  }
  // A deep stream's contrast follows the boxes, and the alignment follows the cameras.
  if (boxCount() !== before || next.camera_changes !== state.camera_changes) player.reload();
  state = next;
  if (chosen !== null && !(chosen in state.targets)) [chosen, absentFrom] = [null, null];
}

// `operations` is called when the edit's turn comes, and `onApplied` with the server's answer.
function submit(operations, onApplied) {
  settleNudge();
  [error, notice, hasSeenUnchecked] = ["", null, false];
  unconfirmed++;
  return send(async () => {
    try {
      const next = await sendEdit(operations(), failure => {
        fail(failure);
        render();
      });
      onApplied(next.applied);
      return next;
    } finally {
      unconfirmed--;
    }
  });
}

function edit(operations, onApplied = () => {}) {
  return submit(() => operations, applied => {
    if (applied.undo.length) undone.push(applied.undo);
    redone.length = 0;
    onApplied(applied);
  });
}

// Takes back the latest entry of one history, and notes in the other how to take that back.
function reverse(from, to) {
  submit(() => from.pop() ?? [], applied => {
    if (applied.undo.length) to.push(applied.undo);
    if (chosen === null && applied.target !== null) chosen = String(applied.target);
  });
}

function post(path) {
  settleNudge();
  [error, notice] = ["", null];
  send(() => askState(path, {method: "POST"}));
}

function colorOf(id) {
  return COLORS[id - 1] ?? `hsl(${id * 137.5 % 360} 80% 68%)`;
}

function unsentHere() {
  return [...unsent].filter(({frame}) => frame === player.shown);
}

// A target's box on screen, with any change that is still on its way.
function boxOf(id) {
  if (nudging?.id === id) return nudging.box;
  return unsentHere().findLast(({target}) => String(target) === id)?.box ?? rows.at(id, player.shown)?.box;
}

function labelOf(id) {
  const row = rows.at(id, player.shown);
  if (unsentHere().some(({target}) => String(target) === id)) return "pending";
  if (nudging?.id === id || rows.isGiven(id, player.shown)) return "your box";
  if (row.isStale) return "stale";
  return row.isLost ? "lost" : `${Math.round(100 * row.confidence)}% sure`;
}

function boxes() {
  const isShown = id => boxOf(id) && (labelOf(id) === "pending" || !rows.absentStretch(id, player.shown));
  const known = rows.ids.filter(isShown).map(id => {
    const label = labelOf(id), isDashed = ["pending", "stale", "lost"].includes(label);
    return {id, box: boxOf(id), color: colorOf(id), label: `${id}: ${label}`, isChosen: id === chosen, isDashed};
  });
  const added = unsentHere().filter(({target}) => target === null);
  return [...known, ...added.map(({box}) => ({id: null, box, color: "#fff", label: "pending", isDashed: true}))];
}

function choose(id) {
  settleNudge();
  if (id !== chosen) absentFrom = null;
  chosen = id;
  render();
}

// Sets the box of a target. Without an id it was drawn anew, and is the chosen target unless that is elsewhere.
function place(id, box, frame = player.shown) {
  const wasChosen = chosen, isAnother = id === null && rows.isElsewhere(chosen, frame, box);
  const target = isAnother ? null : id ?? chosen, rounded = box.map(value => Math.round(100 * value) / 100);
  const operation = {kind: "box", target: target === null ? null : Number(target), frame, box: rounded};
  unsent.add(operation);
  edit([operation], applied => {
    if (target === null && chosen === wasChosen) chosen = String(applied.target);
    if (isAnother) notice = {frame, text: `This is a new target, ${applied.target}. To correct target ${wasChosen}, undo and drag its box.`};
  }).then(() => {
    unsent.delete(operation);
    render();
  });
  render();
}

function nudge(across, down, resizes) {
  player.pause();
  if (!boxOf(chosen)) {
    error = "There is no box to move in this frame yet. Draw one, or press B.";
    return render();
  }
  const box = [...boxOf(chosen)], step = Math.max(1 / views.scale[1], 1);
  [across, down].forEach((by, axis) => {
    if (resizes) box[axis + 2] = Math.max(box[axis + 2] + step * by, 1);
    else if (by) box[axis] = views.keptInside(box[axis] + step * by, box[axis + 2], axis);
  });
  error = "";
  clearTimeout(nudging?.timer);
  nudging = {id: chosen, frame: player.shown, box, timer: setTimeout(settleNudge, NUDGE_PAUSE)};
  views.keepInView(box);
  render();
}

// A run of key presses is one edit. It is sent after a pause, or before whatever the user does next.
function settleNudge() {
  if (!nudging) return;
  const {id, frame, box, timer} = nudging;
  clearTimeout(timer);
  nudging = null;
  place(id, box, frame);
}

function openStretch() {
  return absentFrom === null ? null : [Math.min(absentFrom, player.shown), Math.max(absentFrom, player.shown)];
}

function markAbsent() {
  const mark = ([first, last], absent) => edit([{kind: "absent", target: Number(chosen), first, last, absent}]);
  const open = openStretch(), marked = rows.absentStretch(chosen, player.shown);
  if (open) mark(open, true);
  else if (marked) mark(marked, false);
  absentFrom = open || marked ? null : player.shown;
  render();
}

function givenFrames() {
  return Object.keys(state.targets[chosen]?.boxes ?? {}).map(Number);
}

function removeBoxes(frames) {
  edit(frames.map(frame => ({kind: "box", target: Number(chosen), frame, box: null})));
}

// Stops wherever a doubt begins or changes its kind. Only a stretch that it has just stopped at is passed over.
function nextDoubtful() {
  const from = player.wanted;
  for (let frame = from + 1; frame <= footage.last; frame++) {
    const isNew = id => (frame === from + 1 && from !== lastDoubtful) || rows.doubt(id, frame) !== rows.doubt(id, frame - 1);
    const id = rows.ids.find(id => (rows.doubt(id, frame) && isNew(id)) || rows.hasJumped(id, frame));
    if (id || state.events.some(([at]) => at === frame)) {
      if (id) choose(id);
      notice = id && {frame, text: `Target ${id} ${rows.hasJumped(id, frame) ? "jumps" : rows.doubt(id, frame)} here.`};
      lastDoubtful = frame;
      return go(frame);
    }
  }
  error = "There is no doubtful frame after this one.";
  render();
}

// Frames in which the tracker was lost are shown before they become labels.
function exportAll() {
  if (!state.unchecked || hasSeenUnchecked) return post("export");
  const [frame, id] = state.first_unchecked;
  choose(String(id));
  hasSeenUnchecked = true;
  error = `The tracker was lost in ${state.unchecked} unchecked frames, from this one on. ` +
    "Correct them or mark the target absent; or press Export again to keep their boxes.";
  go(frame);
}

function go(frame) {
  settleNudge();
  player.go(frame);
}

function scrub(frame) {
  settleNudge();
  player.scrub(frame);
}

function show(picture, isRough) {
  const hasMoved = document.body.dataset.frame !== String(player.shown);
  views.picture?.close();
  Object.assign(views, {picture, isRough});
  document.body.dataset.frame = isRough ? "" : player.shown;
  if (hasMoved && boxOf(chosen)) views.keepInView(boxOf(chosen));
  render();
}

function jobText() {
  const next = state.waiting.filter(name => name !== state.job).reverse().map(name => `, then ${name}`).join("");
  const cause = state.was_unfinished ? "This run was stopped before its end, so some frames are untracked. " : "";
  return `${cause}${state.job[0].toUpperCase()}${state.job.slice(1)}${next}…`;
}

function statusText() {
  if (outage) return unconfirmed ? `${outage} Edits not kept yet: ${unconfirmed}. This page sends them when it is back.` : outage;
  if (error) return error;
  if (absentFrom !== null) return `An absent stretch is open, from frame ${absentFrom}. Go to its other end, and press A.`;
  const parts = [
    notice?.frame === player.shown && notice.text,
    state.job ? jobText() : state.message,
    !state.job && state.untracked > 0 && "Some frames are untracked; Track goes on with them.",
    ...spansOf(state.events, footage.last).filter(({first}) => first === player.shown).map(({sentence}) => sentence),
    chosen === null && "Drag a box around a target, in either stream and in any frame.",
  ];
  return parts.filter(Boolean).join(" ");
}

function streamsText() {
  if (footage.streams.length < 2) return "";
  const unused = footage.streams.find((_, index) => !footage.uses[index]);
  if (unused) return `The streams could not be aligned, so ${unused} is not used.`;
  const offset = footage.offset ? ` Thermal began ${footage.offset.toFixed(2)} s later.` : "";
  return (footage.is_aligned ? "Thermal has been aligned to visible." : "The streams are taken as they came, without aligning them.") + offset;
}

// A field keeps what the user is typing into it.
function fill(field, value) {
  if (field !== document.activeElement) field.value = value;
}

function render() {
  const {job} = state, {ids} = rows, {shown} = player, counted = player.isRough ? player.wanted : shown;
  $("status").textContent = statusText();
  $("status").className = outage || error || state.message?.startsWith("Failed") ? "error" : "";
  $("progress").value = state.progress ?? 0;
  $("progress").style.visibility = job ? "" : "hidden";
  Object.assign($("scrubber"), {min: footage.first, max: footage.last, value: player.wanted});
  fill($("number"), counted);
  $("time").textContent = `${footage.times[counted - 1].toFixed(2)} s`;
  $("play").textContent = player.isPlaying ? "Pause" : "Play";
  $("save").textContent = state.saved ? "Save" : "Save •";
  $("add").setAttribute("aria-pressed", chosen === null);
  $("absent").textContent = absentFrom !== null ? "Absent up to here" : rows.absentStretch(chosen, shown) ? "Not absent" : "Absent from here";
  [...$("numbers").elements].forEach((field, index) => {
    field.disabled = !boxOf(chosen);
    fill(field, boxOf(chosen)?.[index].toFixed(1) ?? "");
  });
  const enabled = {
    remove: rows.isGiven(chosen, shown), drop: chosen !== null, absent: chosen !== null,
    undo: undone.length || nudging, redo: redone.length, doubt: ids.length, stop: job,
    track: !job && state.untracked, save: ids.length || !state.saved, export: ids.length,
  };
  for (const [name, can] of Object.entries(enabled)) $(name).disabled = !can;
  showBusy();
  drawSpans($("events"), footage, spansOf(state.events, footage.last), go);
  renderTimelines(ids);
  views.draw();
}

function timelineOf(id) {
  const [line, button, canvas] = ["div", "button", "canvas"].map(tag => document.createElement(tag));
  line.className = "line";
  Object.assign(button, {textContent: `Target ${id}`, title: "Choose this target, so that edits go to it", onclick: () => choose(id)});
  canvas.onpointerdown = canvas.onpointermove = event => {
    if (!event.buttons) return;
    if (chosen !== id) choose(id);
    scrub(footage.first + event.offsetX / canvas.clientWidth * (footage.last - footage.first));
  };
  line.append(button, canvas);
  return line;
}

function renderTimelines(ids) {
  const parent = $("timelines");
  if (parent.dataset.ids !== String(ids)) {
    parent.dataset.ids = ids;
    parent.replaceChildren(...ids.map(timelineOf));
  }
  ids.forEach((id, index) => {
    const [button, canvas] = parent.children[index].children, isChosen = id === chosen;
    if (isChosen && button.getAttribute("aria-pressed") !== "true") button.scrollIntoView({block: "nearest"});
    button.setAttribute("aria-pressed", isChosen);
    drawTimeline(canvas, footage, rows, {id, color: colorOf(id), open: isChosen && openStretch()}, player.wanted);
  });
}

const buttons = {
  add: () => choose(null), remove: () => removeBoxes([player.shown]), drop: () => removeBoxes(givenFrames()),
  absent: markAbsent, doubt: nextDoubtful, undo: () => reverse(undone, redone), redo: () => reverse(redone, undone),
  track: () => post("track"), stop: () => post("stop"), save: () => post("save"), export: exportAll,
  back: () => go(player.wanted - 1), forward: () => go(player.wanted + 1), help: () => $("keys").showModal(),
  play: () => { settleNudge(); player.isPlaying ? player.pause() : player.play(); },
};
for (const [name, act] of Object.entries(buttons)) $(name).onclick = () => { error = ""; act(); };
$("streams").textContent = streamsText();
$("scrubber").oninput = event => scrub(Number(event.target.value));
$("number").onchange = ({target}) => { if (target.value) go(target.valueAsNumber); };
$("numbers").addEventListener("focusin", () => player.pause());
$("numbers").onchange = ({target}) => {
  const index = [...$("numbers").elements].indexOf(target);
  if (target.value && boxOf(chosen)) place(chosen, boxOf(chosen).with(index, target.valueAsNumber));
};

document.onkeydown = event => {
  if ($("keys").open) return;
  if (event.target.type === "number") {
    if (["Enter", "Escape"].includes(event.key)) event.target.blur();
    return;
  }
  const key = event.key.toLowerCase(), shift = event.shiftKey, press = name => () => $(name).click(), frame = player.wanted;
  const zoomIn = () => views.zoomBy(1.4, boxOf(chosen) ? centerOf(boxOf(chosen)) : views.center);
  const side = Math.min(...footage.size) / 8 / views.zoom, remove = press(shift ? "drop" : "remove");
  const keys = (event.ctrlKey && !event.altKey) || event.metaKey ? {z: press(shift ? "redo" : "undo"), y: press("redo"), s: press("save")} : {
    arrowleft: () => go(frame - (shift ? 10 : 1)), arrowright: () => go(frame + (shift ? 10 : 1)),
    home: () => go(footage.first), end: () => go(footage.last), " ": press("play"),
    "[": () => go(givenFrames().findLast(given => given < frame) ?? frame), "]": () => go(givenFrames().find(given => given > frame) ?? frame),
    n: press("add"), delete: remove, backspace: remove, a: press("absent"), d: press("doubt"),
    t: press("track"), escape: press("stop"), e: press("export"), "?": press("help"),
    b: () => place(null, [...views.center.map(at => at - side / 2), side, side]),
    i: () => nudge(0, -1, shift), k: () => nudge(0, 1, shift), j: () => nudge(-1, 0, shift), l: () => nudge(1, 0, shift),
    "+": zoomIn, "=": zoomIn, "-": () => views.zoomBy(1 / 1.4), 0: () => views.fit(),
    ...Object.fromEntries(rows.ids.slice(0, 9).map((id, index) => [index + 1, () => choose(id)])),
  };
  // Some keyboards need Alt for a bracket.
  if (keys[key] && (!event.altKey || "[]".includes(key))) {
    event.preventDefault();
    keys[key]();
  }
};

await send(askState);
choose(rows.ids[0] ?? null);
addEventListener("resize", render);
addEventListener("beforeunload", event => { if (unconfirmed) event.preventDefault(); });
for (let idle = 0; ; idle += BUSY_POLL) {
  await pause(BUSY_POLL);
  if (state.job || state.is_watching || idle >= IDLE_POLL) {
    await send(askState, true);
    idle = 0;
  }
}
