// Shows results: the frame with its skeletons, the hands in 3D, and what state the source is in.
import { FINGER_COLOURS, MeshView, SIDE_COLOURS, labelOf } from "./scene.js";
import { element } from "./server.js";

const CANVAS_SIDE = 960;
const INSET_WIDTH = 240;
const STALLED_MS = 2000;

// A live region is read aloud again whenever its text is set.
function write(id, text) {
  if (element(id).textContent !== text) element(id).textContent = text;
}

// The server's advice, less the options that this page lacks.
const forThisPage = (text) => text.replace(/,? or give a box/, "");

export class Display {
  #times = [];
  #notes = new Set();
  #watchdog;
  #running = null; // the state of a source that has more frames to show
  #paused = false;

  constructor() {
    try {
      this.meshView = new MeshView(element("mesh"), element("labels"));
    } catch {
      write("hint", "The 3D view needs WebGL");
      element("reset").hidden = true;
    }
  }

  // Takes the last frame and its hands away, so that they cannot pass for the next one's.
  clear(state, message, caption) {
    this.#running = null;
    this.#setState(state);
    this.#blank(true);
    this.meshView?.show([]);
    for (const id of ["hands", "latency"]) write(id, "");
    write("message", forThisPage(message));
    if (caption !== undefined) write("caption", caption);
  }

  waitFor(message) {
    if (document.body.dataset.state === "Loading") write("message", message);
  }

  note(text) {
    write("notes", [...this.#notes.add(text)].join("\n"));
  }

  clearNotes() {
    this.#notes.clear();
    write("notes", "");
  }

  setPaused(paused) {
    this.#paused = paused;
    if (this.#running) this.#setState(paused ? "Paused" : this.#running);
  }

  async show(shown, signal) {
    const { result, topology, width, latency, caption, state, still, mirrored, axes = "opencv" } = shown;
    const picture = shown.picture && (await createImageBitmap(shown.picture));
    const inset = shown.inset && (await createImageBitmap(shown.inset, { resizeWidth: INSET_WIDTH }).catch(() => null));
    signal.throwIfAborted();
    this.#blank(!picture);
    if (picture) drawPicture(picture, result.hands, topology.joint_parents, width, mirrored);
    if (picture) picture.close();
    if (inset) Object.assign(element("inset"), { width: inset.width, height: inset.height });
    if (inset) element("inset").getContext("bitmaprenderer").transferFromImageBitmap(inset);
    element("inset").hidden = !inset;
    this.meshView?.show(result.hands, { topology, axes, still, mirrored, aboutWrist: result.space === "wrist" });

    this.#running = state === "Still" ? null : state;
    this.#setState(this.#running && this.#paused ? "Paused" : state);
    if (this.#running && !this.#paused) this.#countFrame();
    write("caption", caption);
    write("latency", latency === undefined ? "" : `${latency.toFixed(0)} ms`);
    const hands = result.hands.map((hand) => `${hand.side} hand, score ${hand.score.toFixed(2)}`);
    write("hands", hands.join(" · ") || "no hand");
    write("message", forThisPage(result.error?.message ?? result.reason ?? ""));
  }

  #blank(isBlank) {
    document.body.classList.toggle("blank", isBlank);
    if (isBlank) element("inset").hidden = true;
  }

  #setState(state) {
    document.body.dataset.state = state;
    write("state", state);
    clearTimeout(this.#watchdog);
    if (state === this.#running) {
      this.#watchdog = setTimeout(() => {
        this.#setState("Stalled");
        write("message", "No new frame is arriving.");
      }, STALLED_MS);
    } else {
      this.#times = [];
      write("rate", "");
    }
  }

  #countFrame() {
    const now = performance.now();
    this.#times = [...this.#times.filter((time) => now - time < STALLED_MS), now];
    const intervals = this.#times.length - 1;
    if (intervals) write("rate", `${((intervals * 1000) / (now - this.#times[0])).toFixed(0)} fps`);
  }
}

// `width` is that of the frame that the hands' pixels refer to.
function drawPicture(picture, hands, parents, width, mirrored) {
  const canvas = element("picture");
  const zoom = CANVAS_SIDE / Math.max(picture.width, picture.height);
  [canvas.width, canvas.height] = [Math.ceil(picture.width * zoom), Math.ceil(picture.height * zoom)];
  const pen = canvas.getContext("2d");
  if (mirrored) pen.setTransform(-1, 0, 0, 1, canvas.width, 0);
  pen.drawImage(picture, 0, 0, canvas.width, canvas.height);
  pen.resetTransform();
  // Lines and labels keep their size on the screen, whatever the pane's.
  const unit = Math.max(canvas.width / canvas.clientWidth, canvas.height / canvas.clientHeight);
  Object.assign(pen, { lineCap: "round", lineJoin: "round", textAlign: "center", font: `${13 * unit}px system-ui` });
  const labelled = [];
  for (const hand of hands) {
    const points = hand.pixels.map(([column, row]) =>
      [mirrored ? width - column - 0.5 : column + 0.5, row + 0.5].map((value) => (value * canvas.width) / width),
    );
    pen.lineWidth = 2.2 * unit;
    points.forEach((point, joint) => {
      const finger = Math.floor(((joint - 1) * 5) / (points.length - 1));
      pen.strokeStyle = pen.fillStyle = FINGER_COLOURS[finger] ?? SIDE_COLOURS[hand.side];
      pen.beginPath();
      pen.moveTo(...(points[parents[joint]] ?? point));
      pen.lineTo(...point);
      pen.stroke();
      pen.beginPath();
      pen.arc(...point, 2.8 * unit, 0, 2 * Math.PI);
      pen.fill();
    });
    let [x, y] = [points[0][0], Math.min(points[0][1] + 22 * unit, canvas.height - 6 * unit)];
    while (labelled.some(([u, v]) => Math.abs(u - x) < 70 * unit && Math.abs(v - y) < 15 * unit)) y += 4 * unit;
    labelled.push([x, y]);
    Object.assign(pen, { lineWidth: 4 * unit, strokeStyle: "black", fillStyle: SIDE_COLOURS[hand.side] });
    pen.strokeText(labelOf(hand), x, y);
    pen.fillText(labelOf(hand), x, y);
  }
}
