// Which frame is on screen: stepping, scrubbing and playing.

import {ask, pause} from "./server.js";

const SCRUBBED = 10;  // frames, beyond which a drag first shows a frame nearby

export class Player {
  // `listener` has show(picture, isRough), fail(error) and render().
  constructor(footage, listener) {
    Object.assign(this, {footage, listener, isScrubbing: false, isLoading: false, isRough: false, isOutdated: true});
    this.wanted = this.shown = this.clamp(Number(location.hash.slice(1)) || 0);
    this.began = null;  // while it plays: the clock at which the footage's time 0 would have been shown
  }

  get isPlaying() {
    return this.began !== null;
  }

  clamp(frame) {
    return Math.min(Math.max(Math.round(frame), this.footage.first), this.footage.last);
  }

  go(frame) {
    this.wanted = this.clamp(frame);
    if (this.isPlaying) this.startClock();
    this.load();
  }

  scrub(frame) {
    this.isScrubbing = Math.abs(frame - this.shown) > SCRUBBED;
    this.go(frame);
  }

  // The same frame looks different now.
  reload() {
    this.isOutdated = true;
    this.load();
  }

  play() {
    this.wanted = this.shown === this.footage.last ? this.footage.first : this.shown;
    this.startClock();
    this.load();
  }

  // It stays at the frame on screen, also if a later one is on its way.
  pause() {
    if (this.isPlaying) this.wanted = this.shown;
    this.began = null;
    this.listener.render();
  }

  startClock() {
    this.began = performance.now() - 1000 * this.footage.times[this.wanted - 1];
  }

  async load() {
    if (this.isLoading) return;
    this.isLoading = true;
    try {
      while (this.isPlaying || this.isOutdated || this.isRough || this.shown !== this.wanted) {
        await this.showWanted();
        if (this.isPlaying) await this.awaitNextFrame();
      }
      history.replaceState(null, "", `#${this.shown}`);
    } catch (failure) {
      Object.assign(this, {began: null, wanted: this.shown, isScrubbing: false});
      this.listener.fail(failure);
    }
    this.isLoading = false;
    this.listener.render();
  }

  async showWanted() {
    const frame = this.wanted, isRough = this.isScrubbing, wasPlaying = this.isPlaying;
    this.isOutdated = false;
    const answer = await ask(`${isRough ? "rough" : "exact"}/${frame}`);
    const picture = await createImageBitmap(await answer.blob());
    if (wasPlaying && !this.isPlaying) return picture.close();
    this.isRough = isRough;
    if (!isRough) this.shown = frame;
    if (isRough && frame === this.wanted) this.isScrubbing = false;  // the pointer rests
    this.listener.show(picture, isRough);
  }

  // Frames whose time has passed are skipped, so that a slow machine keeps time.
  async awaitNextFrame() {
    const {times, last} = this.footage;
    if (this.wanted === last) return this.began = null;
    if (this.shown !== this.wanted) return;
    const dueIn = frame => this.began + 1000 * times[frame - 1] - performance.now(), from = this.wanted;
    let next = from + 1;
    while (next < last && dueIn(next + 1) <= 0) next++;
    await pause(dueIn(next));
    if (this.isPlaying && this.wanted === from) this.wanted = next;
  }
}
