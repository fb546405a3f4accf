// The page's state and commands. Every edit goes to the server at once, which keeps it and tracks again.

import {COLUMNS, drawTimeline} from "./timeline.js";
import {Views} from "./views.js";

const COLORS = ["#3fb6ff", "#51cf66", "#cc8cff", "#ff922b", "#22d3c5", "#f783ac"];
const DOUBTFUL = 0.7, NUDGE_PAUSE = 300;
const $ = id => document.getElementById(id);
const undone = [], redone = [], rows = new Map();
let state = {targets: {}, events: []}, chosen = null, absentFrom = null, nudged = null, nudging = null;
let isPlaying = false, isScrubbing = false, isLoading = false, error = "", queue = Promise.resolve(), pending = 0;

async function ask(path, options) {
  const answer = await fetch(path, options).catch(() => { throw Error("The server has stopped. Your edits are kept: start pura review again."); });
  if (!answer.ok) throw Error((await answer.json().catch(() => ({}))).error ?? `The server answered ${answer.status}.`);
  return answer;
}

const footage = await (await ask("footage")).json();
const clamp = number => Math.min(Math.max(number, footage.first), footage.last);
let frame = clamp(Number(location.hash.slice(1)) || 0), shown = frame;  // the frame that is wanted, and the one on screen
const views = new Views($("views"), footage, {boxes, choose, place});

// One request at a time, so that each edit builds on the one before.
function send(request) {
  pending++;
  showBusy();
  return queue = queue.then(async () => {
    try {
      await accept(await (await request()).json());
    } catch (failure) {
      error = failure.message;
      await ask("state").then(answer => answer.json()).then(accept, () => {});
    }
    pending--;
    render();
  });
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
  if (chosen !== null && !(chosen in state.targets)) chosen = Object.keys(state.targets)[0] ?? null;
}

// `change` gives the new targets. The old ones go onto `history`, and come off `source` if it is one.
function replace(change, history, source) {
  settleNudge();
  error = "";
  send(async () => {
    const before = state.targets, targets = change(structuredClone(before));
    if (!targets) return ask("state");
    const answer = await ask(`edits/${state.version}`, {method: "PUT", body: JSON.stringify({targets})});
    history.push(before);
    source ? source.pop() : redone.length = 0;
    return answer;
  });
}

function edit(change) {
  replace(targets => { change(targets); return targets; }, undone);
}

function post(path) {
  settleNudge();
  error = "";
  send(() => ask(path, {method: "POST"}));
}

function rowOf(id, number) {
  const row = rows.get(id)?.subarray(number * COLUMNS, (number + 1) * COLUMNS);
  return row && Number.isFinite(row[0]) ? [...row] : null;
}

function colorOf(id) {
  return COLORS[Math.abs(id - 1) % COLORS.length];
}

function boxes() {
  return [...rows.keys()].filter(id => rowOf(id, shown)).map(id => {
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
  id ??= chosen;
  edit(targets => {
    if (id === null) chosen = id = String(Math.max(0, ...Object.keys(targets)) + 1);
    const target = targets[id] ??= {boxes: {}, absent: []};
    target.boxes[number] = box.map(value => Math.round(100 * value) / 100);
    target.absent = without(target.absent, number);
  });
}

function without(stretches, number) {
  const parts = stretches.flatMap(([from, to]) => [[from, Math.min(to, number - 1)], [Math.max(from, number + 1), to]]);
  return parts.filter(([from, to]) => from <= to);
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
  return state.targets[chosen]?.absent.findIndex(([from, to]) => from <= shown && shown <= to) ?? -1;
}

function markAbsent() {
  const [id, index, from, number] = [chosen, absentStretch(), absentFrom, shown];
  absentFrom = from === null && index < 0 ? number : null;
  if (from !== null) edit(targets => targets[id].absent.push([Math.min(from, number), Math.max(from, number)]));
  else if (index >= 0) edit(targets => targets[id].absent.splice(index, 1));
  render();
}

function removeBox() {
  const [id, number] = [chosen, shown];
  edit(targets => {
    delete targets[id].boxes[number];
    if (!Object.keys(targets[id].boxes).length) delete targets[id];
  });
}

function nextDoubtful() {
  const events = new Set(state.events.map(([number]) => number));
  const isDoubtful = (id, number) => rowOf(id, number)?.[4] < DOUBTFUL && !state.targets[id].absent.some(([from, to]) => from <= number && number <= to);
  for (let number = frame + 1; number <= footage.last; number++) {
    const id = [...rows.keys()].find(id => isDoubtful(id, number) && !isDoubtful(id, number - 1));
    if (id || events.has(number)) {
      chosen = id ?? chosen;
      return go(number);
    }
  }
  error = "There is no doubtful frame after this one.";
  render();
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
        await new Promise(resume => setTimeout(resume, 1000 / footage.rate - performance.now() + began));
        if (isPlaying && frame === wanted) frame++;
      }
    } while (shown !== frame || views.isRough);
    history.replaceState(null, "", `#${frame}`);
  } catch (failure) {
    [error, isPlaying] = [failure.message, false];
  }
  isLoading = false;
  render();
}

function scrub(number) {
  isScrubbing = Math.abs(number - shown) > 10;
  go(number);
}

function render() {
  const {job, targets} = state, ids = Object.keys(targets), isWriting = Boolean(job) && job !== "tracking";
  const events = state.events.filter(([number]) => number === frame).map(([, stream, event]) => `${stream}: ${event}`);
  const hint = chosen === null ? "Drag a box around a target, in either stream and in any frame." : state.message;
  $("status").textContent = error || (job ? `${job[0].toUpperCase()}${job.slice(1)}…` : events.join(", ") || hint);
  $("status").className = error || state.message?.startsWith("Failed") ? "error" : "";
  Object.assign($("progress"), {hidden: !job, value: state.progress ?? 0});
  Object.assign($("scrubber"), {min: footage.first, max: footage.last, value: frame});
  $("position").textContent = `frame ${frame}, ${footage.times[frame - 1].toFixed(2)} s`;
  $("play").textContent = isPlaying ? "Pause" : "Play";
  $("save").textContent = state.saved ? "Save" : "Save •";
  $("add").setAttribute("aria-pressed", chosen === null);
  $("absent").textContent = absentFrom !== null ? "Absent up to here" : absentStretch() < 0 ? "Absent from here" : "Not absent";
  const enabled = {
    remove: shown in (targets[chosen]?.boxes ?? {}) && !isWriting, absent: chosen !== null && !isWriting,
    undo: undone.length || nudging, redo: redone.length, doubt: ids.length, stop: job,
    track: !job && state.untracked, save: !job && ids.length, export: !job && chosen !== null,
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
    button.setAttribute("aria-pressed", id === chosen);
    drawTimeline(canvas, footage, {rows: rows.get(id) ?? [], edits: state.targets[id], color: colorOf(id)}, state.events, frame);
  });
}

const buttons = {
  add: () => choose(null), remove: removeBox, absent: markAbsent, doubt: nextDoubtful,
  undo: () => replace(() => undone.at(-1), redone, undone), redo: () => replace(() => redone.at(-1), undone, redone),
  track: () => post("track"), stop: () => post("stop"), save: () => post("save"), export: () => post(`export/${chosen}`),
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

await send(() => ask("state"));
choose(Object.keys(state.targets)[0] ?? null);
go(frame);
addEventListener("resize", render);
for (;;) {
  await new Promise(resume => setTimeout(resume, 250));
  if (state.job) await send(() => ask("state"));
}
