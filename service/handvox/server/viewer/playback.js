// Pausing, and the place in a clip.
import { element } from "./server.js";

export class Playback {
  paused = matchMedia("(prefers-reduced-motion)").matches;
  position = 0;
  #length = 0;
  #sought = false;
  #wake = () => {};

  constructor(changed) {
    this.changed = changed;
    element("pause").onclick = () => this.pause(!this.paused);
    element("position").oninput = ({ target }) => {
      [this.position, this.#sought] = [target.valueAsNumber, true];
      this.pause(true);
    };
  }

  // For a source of so many frames, or of Infinity.
  load(length) {
    const isClip = length > 1 && length < Infinity;
    [this.#length, this.#sought] = [length, false];
    Object.assign(element("position"), { hidden: !isClip, max: isClip ? length - 1 : 0, value: this.position });
    Object.assign(element("pause"), { disabled: length < 2, textContent: this.paused ? "Play" : "Pause" });
  }

  pause(paused) {
    this.paused = paused;
    element("pause").textContent = paused ? "Play" : "Pause";
    this.changed();
    this.#wake();
  }

  // Waits until another frame is due, and moves on to it.
  async advance(signal) {
    await new Promise(requestAnimationFrame); // which also rests a hidden tab
    while (this.paused && !this.#sought && !signal.aborted) await new Promise((wake) => (this.#wake = wake));
    signal.throwIfAborted();
    if (!this.#sought) element("position").value = this.position = (this.position + 1) % this.#length;
    this.#sought = false;
  }
}
