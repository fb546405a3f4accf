// The cameras' events, as spans of frames with a sentence each.

const SENTENCES = {
  frozen: "picture is frozen, so the other stream is tracked alone.",
  blank: "picture is blank, so the other stream is tracked alone.",
  polarity: "camera has switched between white-hot and black-hot. The tracker gets it switched back.",
  palette: "camera has changed its palette. It is turned back into grey.",
  zoom: "camera has zoomed. The boxes were moved with it, and the streams kept aligned.",
  cut: "picture has cut to another view. The targets were looked for in the whole frame.",
};

// A stop lasts until the stream resumes, a cut for one frame, and any other change until the next of its kind.
export function spansOf(events, lastFrame) {
  return events.filter(([, , event]) => event in SENTENCES).map(([first, stream, event]) => {
    const endings = ["frozen", "blank"].includes(event) ? ["frozen", "blank", "resumed"] : [event];
    const next = events.find(([frame, other, kind]) => frame > first && other === stream && endings.includes(kind));
    const last = event === "cut" ? first : next ? next[0] - 1 : lastFrame;
    const frames = first === last ? `Frame ${first}` : `Frames ${first} to ${last}`;
    return {first, last, stream, sentence: `${frames}: the ${stream} ${SENTENCES[event]}`};
  });
}

export function drawSpans(parent, footage, spans, go) {
  const drawn = JSON.stringify(spans), percent = frames => `${100 * frames / Math.max(footage.last - footage.first, 1)}%`;
  if (parent.dataset.drawn === drawn) return;  // a new element would lose its tooltip
  parent.dataset.drawn = drawn;
  parent.replaceChildren(...spans.map(({first, last, stream, sentence}) => {
    const span = Object.assign(document.createElement("span"), {className: stream, title: sentence, onclick: () => go(first)});
    Object.assign(span.style, {left: percent(first - footage.first), width: percent(last - first)});
    return span;
  }));
}
