// The streams side by side. They share one zoom, and a box is in the same pixels in both.

const GRIP = 7;  // screen pixels around an edge
const FOLLOWED = 0.3;  // of the view's side, from its middle

export class Views {
  // `listener` has boxes(), isAdding(), pause(), choose(id) and place(id, box). An id of null is a box that was drawn anew.
  constructor(parent, footage, listener) {
    Object.assign(this, {footage, listener, picture: null, isRough: false, drag: null});
    this.canvases = footage.streams.map(stream => {
      const canvas = parent.appendChild(document.createElement("canvas"));
      canvas.setAttribute("aria-label", stream);
      canvas.onpointerdown = event => this.press(event);
      canvas.onpointermove = event => this.move(event);
      canvas.onpointerup = () => this.release();
      canvas.onpointercancel = () => { this.drag = null; this.draw(); };
      canvas.oncontextmenu = event => event.preventDefault();
      canvas.onwheel = event => { event.preventDefault(); this.zoomBy(Math.exp(-event.deltaY / 500), this.point(event)); };
      return canvas;
    });
    this.fit();
    new ResizeObserver(() => this.draw()).observe(parent);
  }

  fit() {
    this.zoom = 1;
    this.center = this.footage.size.map(side => side / 2);
    this.draw();
  }

  zoomBy(factor, around = this.center) {
    const zoom = Math.min(Math.max(this.zoom * factor, 1), 64);
    this.moveTo(this.center.map((at, axis) => around[axis] + (at - around[axis]) * this.zoom / zoom));
    this.zoom = zoom;
    zoom === 1 ? this.fit() : this.draw();
  }

  moveTo(center) {
    this.center = center.map((at, axis) => Math.min(Math.max(at, 0), this.footage.size[axis]));
  }

  // A zoomed view follows a box that would leave it.
  keepInView(box) {
    const {clientWidth, clientHeight} = this.canvases[0], middle = [box[0] + box[2] / 2, box[1] + box[3] / 2];
    const isNearEdge = (side, axis) => Math.abs(middle[axis] - this.center[axis]) * this.scale[axis] > FOLLOWED * side;
    if (this.zoom > 1 && [clientWidth, clientHeight].some(isNearEdge)) this.moveTo(middle);
  }

  // Where a box's side of this length starts, so that it stays whole inside the picture.
  keptInside(start, length, axis) {
    return Math.max(Math.min(start, this.footage.size[axis] - length), 0);
  }

  // Screen pixels for one of the footage's, across and down.
  get scale() {
    const {clientWidth, clientHeight} = this.canvases[0], {size, aspect} = this.footage;
    const down = this.zoom * Math.min(clientWidth / size[0] / aspect, clientHeight / size[1]);
    return [down * aspect, down];
  }

  point(event) {
    const {left, top, width, height} = event.target.getBoundingClientRect();
    return [event.clientX - left - width / 2, event.clientY - top - height / 2].map((at, axis) => this.center[axis] + at / this.scale[axis]);
  }

  // The box under a point, with the edges that are gripped on each axis: -1, 1, or 0 for neither.
  gripAt(point) {
    if (this.listener.isAdding()) return null;
    for (const {id, box} of this.listener.boxes().filter(({id}) => id !== null).sort((a, b) => b.isChosen - a.isChosen)) {
      const edges = point.map((at, axis) => {
        const [before, after] = [at - box[axis], box[axis] + box[axis + 2] - at].map(gap => gap * this.scale[axis]);
        const inner = Math.min(GRIP, (before + after) / 4);
        return Math.min(before, after) < -GRIP ? null : before < inner ? -1 : after < inner ? 1 : 0;
      });
      if (!edges.includes(null)) return {id, box, edges};
    }
    return null;
  }

  press(event) {
    const from = this.point(event), pans = event.button > 0 || event.shiftKey;
    if (this.isRough && !pans) return;
    if (!pans) this.listener.pause();
    this.drag = {from, pans, ...(!pans && this.gripAt(from) || {id: null, box: [...from, 0, 0], edges: [1, 1]})};
    if (this.drag.id !== null) this.listener.choose(this.drag.id);
    event.target.setPointerCapture(event.pointerId);
  }

  move(event) {
    const point = this.point(event), drag = this.drag;
    if (!drag) {
      const [x, y] = this.gripAt(point)?.edges ?? [];
      event.target.style.cursor = x === undefined ? "" : x || y ? `${["n", "", "s"][y + 1]}${["w", "", "e"][x + 1]}-resize` : "move";
      return;
    }
    const moved = point.map((at, axis) => at - drag.from[axis]);
    if (drag.pans) {
      this.moveTo(this.center.map((at, axis) => at - moved[axis]));
    } else if (drag.result || Math.hypot(...moved) * this.scale[1] > 2) {
      const whole = !drag.edges.some(Boolean);
      const [[x, w], [y, h]] = moved.map((by, axis) => {
        const [start, length] = [drag.box[axis], drag.box[axis + 2]];
        if (whole) return [this.keptInside(start + by, length, axis), length];
        const ends = [start + by * (drag.edges[axis] < 0), start + length + by * (drag.edges[axis] > 0)];
        const [low, high] = ends.map(at => Math.min(Math.max(at, 0), this.footage.size[axis])).sort((a, b) => a - b);
        return [low, high - low];
      });
      drag.result = [x, y, w, h];
    }
    this.draw();
  }

  release() {
    const {id, result} = this.drag ?? {};
    this.drag = null;
    if (result && Math.min(result[2], result[3]) >= 1) this.listener.place(id, result);
    this.draw();
  }

  draw() {
    const {picture, drag, scale, center} = this, ratio = devicePixelRatio;
    const boxes = this.listener.boxes().filter(({id}) => !drag?.result || id === null || id !== drag.id);
    if (drag?.result) boxes.push({box: drag.result, color: "#fff", isChosen: true, label: ""});
    this.canvases.forEach((canvas, stream) => {
      const {clientWidth, clientHeight} = canvas, pen = canvas.getContext("2d");
      Object.assign(canvas, {width: clientWidth * ratio, height: clientHeight * ratio});
      const onScreen = ([x, y, w, h]) => [clientWidth / 2 + (x - center[0]) * scale[0], clientHeight / 2 + (y - center[1]) * scale[1], w * scale[0], h * scale[1]];
      pen.scale(ratio, ratio);
      Object.assign(pen, {font: "13px system-ui", imageSmoothingEnabled: scale[1] < 6});
      if (picture) {
        const width = picture.width / this.canvases.length;
        pen.drawImage(picture, stream * width, 0, width, picture.height, ...onScreen([0, 0, ...this.footage.size]));
      }
      Object.assign(pen, {shadowColor: "#000", shadowBlur: 3, fillStyle: "#fff"});
      drawLabel(pen, this.footage.streams[stream] + (this.isRough ? ", a frame nearby" : ""), 8, 18);
      for (const {box, color, label, isChosen, isDashed} of this.isRough ? [] : boxes) {
        const [x, y, w, h] = onScreen(box);
        Object.assign(pen, {strokeStyle: color, fillStyle: color, lineWidth: isChosen ? 2 : 1});
        pen.setLineDash(isDashed ? [4, 4] : []);
        pen.strokeRect(x, y, w, h);
        if (label) drawLabel(pen, label, x, y - 6);
        if (isChosen) for (const across of [x, x + w]) for (const down of [y, y + h]) pen.fillRect(across - 3, down - 3, 6, 6);
      }
    });
  }
}

// Text in the pen's colour on a dark plate, so that it can be read on any picture.
function drawLabel(pen, text, x, y) {
  pen.save();
  Object.assign(pen, {fillStyle: "#16191d", shadowBlur: 0});
  pen.fillRect(x - 3, y - 13, pen.measureText(text).width + 6, 17);
  pen.restore();
  pen.fillText(text, x, y);
}
