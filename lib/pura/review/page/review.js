// The page's state and commands. Every edit goes to the server at once, which keeps it and tracks again.

import {Unreachable, ask, pause, sendEdit} from "./server.js";
import {COLUMNS, drawTimeline, hasJumped} from "./timeline.js";
import {Views} from "./views.js";

const COLORS = ["#3fb6ff", "#51cf66", "#cc8cff", "#ff922b", "#22d3c5", "#f783ac"];
const DOUBTFUL = 0.7, MEETING = 0.3;  // a confidence, and the part of the smaller box that another covers
const NUDGE_PAUSE = 300, BUSY_POLL = 250, IDLE_POLL = 1000;  // milliseconds
const $ = id => document.getElementById(id);
const undone = [], redone = [];  // this page's own edits, each as the operations that take it back
const rows = new Map();
let state = {targets: {}, events: [], waiting: []};
let chosen = null;  // the target that edits go to. With null, the next box is a new target.
let absentFrom = null, nudged = null, nudging = null;
let isPlaying = false, isScrubbing = false, isLoading = false;
let error = "", outage = "", hasSeenUnchecked = false;
let queue = Promise.resolve(), pending = 0, unconfirmed = 0;

const footage = await (await ask("footage")).json();
const clamp = number => Math.min(Math.max(number, footage.first), footage.last);
let frame = clamp(Number(location.hash.slice(1)) || 0), shown = frame;  // the frame that is wanted, and the one on screen
const views = new Views($("views"), footage, {boxes, choose, place, isAdding: () => chosen === null});

// One request at a time, so that each edit builds on the one before. `request` gives the server's state.
function send(request, isQuiet = false) {
  if (!isQuiet) pending++;
  showBusy();
  return queue = queue.then(async () => {
    try {
      await accept(await request());
      outage = "";
    } catch (failure) {
      if (failure instanceof Unreachable) outage = failure.message;
      else error = failure.message;
    }
    if (!isQuiet) pending--;
    render();
  });
}

async function askState(path = "state", options = {}) {
  return (await ask(path, options)).json();
}

function showBusy() {
  $("timelines").setAttribute("aria-busy", Boolean(pending || state.job));
}

async function accept(next) {
  if (next.revision !== state.revision) {
    const ids = Object.keys(next.targets), answers = await Promise.all(ids.map(async id => (await ask(`rows/${id}`)).arrayBuffer()));
    rows.clear();
    ids.forEach((id, index) => rows.set(id, new Float32Array(answers[index])));
  }
  state = next;
  if (chosen !== null && !(chosen in state.targets)) chosen = null;
}

// `operations` is called when the edit's turn comes, and `onApplied` with the server's answer.
function submit(operations, onApplied) {
  settleNudge();
  error = "";
  hasSeenUnchecked = false;
  unconfirmed++;
  send(async () => {
    try {
      const next = await sendEdit(operations(), failure => {
        outage = failure.message;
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
  submit(operations, applied => {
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
  error = "";
  send(() => askState(path, {method: "POST"}));
}

function rowOf(id, number) {
  const row = rows.get(id)?.subarray(number * COLUMNS, (number + 1) * COLUMNS);
  return row && Number.isFinite(row[0]) ? [...row] : null;
}

function colorOf(id) {
  return COLORS[id - 1] ?? `hsl(${id * 137.5 % 360} 80% 68%)`;
}

function isAbsent(id, number) {
  return state.targets[id]?.absent.some(([from, to]) => from <= number && number <= to);
}

function boxes() {
  return [...rows.keys()].filter(id => rowOf(id, shown) && !isAbsent(id, shown)).map(id => {
    const row = rowOf(id, shown), isChosen = id === chosen, isGiven = shown in (state.targets[id]?.boxes ?? {});
    const label = `${id}: ${isGiven ? "your box" : row[5] ? "lost" : `${Math.round(100 * row[4])}% sure`}`;
    return {id, box: isChosen && nudged || row.slice(0, 4), color: colorOf(id), label, isChosen, isLost: row[5] > 0};
  });
}

function choose(id) {
  settleNudge();
  [chosen, absentFrom, nudged] = [id, null, null];
  render();
}

function place(id, box, number = shown) {
  const rounded = box.map(value => Math.round(100 * value) / 100), target = id ?? chosen;
  const operation = {kind: "box", target: target === null ? null : Number(target), frame: number, box: rounded};
  edit(() => [operation], applied => {
    if (target === null && chosen === null) chosen = String(applied.target);
  });
}

function nudge(across, down, resizes) {
  const box = nudged ?? rowOf(chosen, shown)?.slice(0, 4), [id, number] = [chosen, shown];
  if (!box) {
    error = "There is no box to move in this frame yet. Draw one, or press B.";
    return render();
  }
  const step = Math.max(1 / views.scale[1], 1), at = resizes ? 2 : 0;
  [box[at], box[at + 1]] = [box[at] + step * across, box[at + 1] + step * down].map(value => resizes ? Math.max(value, 1) : value);
  [nudged, error] = [box, ""];
  clearTimeout(nudging?.timer);
  nudging = {id, number, box: [...box], timer: setTimeout(settleNudge, NUDGE_PAUSE)};
  render();
}

// A run of key presses is one edit. It is sent after a pause, or before whatever the user does next.
function settleNudge() {
  if (!nudging) return;
  const {id, number, box, timer} = nudging;
  clearTimeout(timer);
  nudging = null;
  place(id, box, number);
  queue.then(() => { if (String(nudged) === String(box)) nudged = null; });
}

function absentStretch() {
  return state.targets[chosen]?.absent.find(([from, to]) => from <= shown && shown <= to);
}

function markAbsent() {
  const target = Number(chosen), stretch = absentStretch();
  const mark = (first, last, absent) => edit(() => [{kind: "absent", target, first, last, absent}]);
  if (absentFrom !== null) {
    mark(Math.min(absentFrom, shown), Math.max(absentFrom, shown), true);
    absentFrom = null;
  } else if (stretch) {
    mark(...stretch, false);
  } else {
    absentFrom = shown;
  }
  render();
}

function removeBox() {
  const operation = {kind: "box", target: Number(chosen), frame: shown, box: null};
  edit(() => [operation]);
}

function meetsAnother(id, number) {
  const [x, y, w, h] = rowOf(id, number);
  return [...rows.keys()].some(other => {
    const row = rowOf(other, number);
    if (other === id || !row || isAbsent(other, number)) return false;
    const across = Math.min(x + w, row[0] + row[2]) - Math.max(x, row[0]);
    const down = Math.min(y + h, row[1] + row[3]) - Math.max(y, row[1]);
    return across > 0 && down > 0 && across * down > MEETING * Math.min(w * h, row[2] * row[3]);
  });
}

function isDoubtful(id, number) {
  const row = rowOf(id, number);
  return row && !isAbsent(id, number) && (row[4] < DOUBTFUL || meetsAnother(id, number));
}

function nextDoubtful() {
  const events = new Set(state.events.map(([number]) => number));
  for (let number = frame + 1; number <= footage.last; number++) {
    const beginsDoubt = id => isDoubtful(id, number) && !isDoubtful(id, number - 1);
    const id = [...rows.keys()].find(id => beginsDoubt(id) || hasJumped(rows.get(id), number));
    if (id || events.has(number)) {
      chosen = id ?? chosen;
      return go(number);
    }
  }
  error = "There is no doubtful frame after this one.";
  render();
}

// Frames in which the tracker was lost are shown before they become labels.
function exportAll() {
  if (!state.unchecked || hasSeenUnchecked) return post("export");
  const [number, id] = state.first_unchecked;
  chosen = String(id);
  hasSeenUnchecked = true;
  error = `The tracker was lost in ${state.unchecked} unchecked frames, from this one on. ` +
    "Correct them or mark the target absent; or press Export again to keep their boxes.";
  go(number);
}

async function go(number) {
  settleNudge();
  [frame, nudged] = [clamp(number), null];
  render();
  if (isLoading) return;
  isLoading = true;
  try {
    do {
      const wanted = frame, isRough = isScrubbing, began = performance.now();
      const picture = await createImageBitmap(await (await ask(`${isRough ? "rough" : "exact"}/${wanted}`)).blob());
      views.picture?.close();
      Object.assign(views, {picture, isRough});
      document.body.dataset.frame = isRough ? "" : shown = wanted;
      render();
      if (isRough && frame === wanted) isScrubbing = false;  // the pointer rests
      isPlaying &&= frame < footage.last;
      if (isPlaying) {
        await pause(1000 / footage.rate - performance.now() + began);
        if (isPlaying && frame === wanted) frame++;
      }
    } while (shown !== frame || views.isRough);
    history.replaceState(null, "", `#${frame}`);
  } catch (failure) {
    if (failure instanceof Unreachable) outage = failure.message;
    else error = failure.message;
    isPlaying = false;
  }
  isLoading = false;
  render();
}

function scrub(number) {
  isScrubbing = Math.abs(number - shown) > 10;
  go(number);
}

function statusText() {
  if (outage) return unconfirmed ? `${outage} Edits not kept yet: ${unconfirmed}. This page sends them when it is back.` : outage;
  if (error) return error;
  if (state.job) {
    const next = state.waiting.filter(name => name !== state.job).reverse().map(name => `, then ${name}`).join("");
    return `${state.job[0].toUpperCase()}${state.job.slice(1)}${next}…`;
  }
  const events = state.events.filter(([number]) => number === frame).map(([, stream, event]) => `${stream}: ${event}`);
  return events.join(", ") || (chosen === null ? "Drag a box around a target, in either stream and in any frame." : state.message);
}

function render() {
  const {job, targets} = state, ids = Object.keys(targets);
  $("status").textContent = statusText();
  $("status").className = outage || error || state.message?.startsWith("Failed") ? "error" : "";
  Object.assign($("progress"), {hidden: !job, value: state.progress ?? 0});
  Object.assign($("scrubber"), {min: footage.first, max: footage.last, value: frame});
  $("position").textContent = `frame ${frame}, ${footage.times[frame - 1].toFixed(2)} s`;
  $("play").textContent = isPlaying ? "Pause" : "Play";
  $("save").textContent = state.saved ? "Save" : "Save •";
  $("add").setAttribute("aria-pressed", chosen === null);
  $("absent").textContent = absentFrom !== null ? "Absent up to here" : absentStretch() ? "Not absent" : "Absent from here";
  const enabled = {
    remove: shown in (targets[chosen]?.boxes ?? {}), absent: chosen !== null,
    undo: undone.length || nudging, redo: redone.length, doubt: ids.length, stop: job,
    track: !job && state.untracked, save: ids.length, export: ids.length,
  };
  for (const [name, can] of Object.entries(enabled)) $(name).disabled = !can;
  showBusy();
  renderTimelines(ids);
  views.draw();
}

function renderTimelines(ids) {
  const parent = $("timelines");
  if (parent.dataset.ids !== String(ids)) {
    parent.dataset.ids = ids;
    parent.replaceChildren(...ids.map(id => {
      const [line, button, canvas] = ["div", "button", "canvas"].map(tag => document.createElement(tag));
      Object.assign(button, {textContent: `Target ${id}`, onclick: () => choose(id)});
      canvas.onpointerdown = canvas.onpointermove = event => {
        if (!event.buttons) return;
        if (chosen !== id) choose(id);
        scrub(Math.round(footage.first + event.offsetX / canvas.clientWidth * (footage.last - footage.first)));
      };
      line.append(button, canvas);
      return line;
    }));
  }
  ids.forEach((id, index) => {
    const [button, canvas] = parent.children[index].children;
    if (id === chosen && button.getAttribute("aria-pressed") !== "true") button.scrollIntoView({block: "nearest"});
    button.setAttribute("aria-pressed", id === chosen);
    drawTimeline(canvas, footage, {rows: rows.get(id) ?? [], edits: state.targets[id], color: colorOf(id)}, state.events, frame);
  });
}

const buttons = {
  add: () => choose(null), remove: removeBox, absent: markAbsent, doubt: nextDoubtful,
  undo: () => reverse(undone, redone), redo: () => reverse(redone, undone),
  track: () => post("track"), stop: () => post("stop"), save: () => post("save"), export: exportAll,
  back: () => go(frame - 1), forward: () => go(frame + 1), play: () => { isPlaying = !isPlaying; go(frame); },
};
for (const [name, act] of Object.entries(buttons)) $(name).onclick = () => { error = ""; act(); };
$("scrubber").oninput = event => scrub(Number(event.target.value));

document.onkeydown = event => {
  const key = event.key.toLowerCase(), shift = event.shiftKey, press = name => () => $(name).click();
  const around = () => { const row = rowOf(chosen, shown); return row ? [row[0] + row[2] / 2, row[1] + row[3] / 2] : views.center; };
  const side = Math.min(...footage.size) / 8 / views.zoom;
  const keys = event.ctrlKey || event.metaKey ? {z: press(shift ? "redo" : "undo"), y: press("redo"), s: press("save")} : {
    arrowleft: () => go(frame - (shift ? 10 : 1)), arrowright: () => go(frame + (shift ? 10 : 1)),
    home: () => go(footage.first), end: () => go(footage.last), " ": press("play"),
    n: press("add"), delete: press("remove"), backspace: press("remove"), a: press("absent"), d: press("doubt"),
    t: press("track"), escape: press("stop"), e: press("export"),
    b: () => place(null, [...views.center.map(at => at - side / 2), side, side]),
    i: () => nudge(0, -1, shift), k: () => nudge(0, 1, shift), j: () => nudge(-1, 0, shift), l: () => nudge(1, 0, shift),
    "+": () => views.zoomBy(1.4, around()), "=": () => views.zoomBy(1.4, around()), "-": () => views.zoomBy(1 / 1.4), 0: () => views.fit(),
    ...Object.fromEntries(Object.keys(state.targets).slice(0, 9).map((id, index) => [index + 1, () => choose(id)])),
  };
  if (keys[key] && !event.altKey) {
    event.preventDefault();
    keys[key]();
  }
};

await send(askState);
choose(Object.keys(state.targets)[0] ?? null);
go(frame);
addEventListener("resize", render);
addEventListener("beforeunload", event => { if (unconfirmed) event.preventDefault(); });
for (let idle = 0; ; idle += BUSY_POLL) {
  await pause(BUSY_POLL);
  if (state.job || idle >= IDLE_POLL) {
    await send(askState, true);
    idle = 0;
  }
}
