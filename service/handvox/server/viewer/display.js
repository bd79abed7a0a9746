// Shows results: depth with its overlay, the mesh, the frame rate and the latency.
import { FINGER_COLOURS, MeshView, SIDE_COLOURS } from "./scene.js";

const CANVAS_WIDTH = 960;
export const element = (id) => document.getElementById(id);

// A packed message is a length, that much JSON, the vertices that the JSON points to, and perhaps a picture.
export function unpack(buffer) {
  const start = 4 + new DataView(buffer).getUint32(0, true);
  const body = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, start - 4)));
  let end = start;
  for (const hand of (body.result ?? body).hands) {
    for (const place of [hand.vertices, hand.occupancy?.values, hand.cloud?.points]) if (place) end += place.length;
    hand.vertices &&= new Float32Array(buffer, start + hand.vertices.offset, hand.vertices.length / 4);
    if (hand.cloud) hand.cloud.points = new Float32Array(buffer, start + hand.cloud.points.offset, hand.cloud.points.length / 4);
  }
  return { body, tail: new Blob([new Uint8Array(buffer, end)]) };
}

export class Display {
  constructor() {
    this.times = [];
    try {
      this.meshView = new MeshView(element("mesh"));
    } catch {
      element("mesh").nextElementSibling.textContent = "The 3D view needs WebGL";
    }
  }

  show({ result, topology, picture, width, latency, axes = "opencv", still = false }) {
    this.drawDepth(result.hands, topology.joint_parents, picture, width);
    this.meshView?.show(result.hands.filter((hand) => hand.vertices), topology.faces.flat(), axes, still);
    const now = performance.now();
    this.times = still ? [] : [...this.times.filter((time) => now - time < 1000), now];
    element("rate").value = this.times.length > 1 ? `${(((this.times.length - 1) * 1000) / (now - this.times[0])).toFixed(0)} fps` : "";
    element("latency").value = `${latency.toFixed(0)} ms latency`;
    element("hands").value = result.hands.map((hand) => `${hand.side} hand`).join(", ") || "no hand";
    element("message").textContent = result.error?.message ?? result.reason ?? "";
  }

  drawDepth(hands, parents, picture, width) {
    const canvas = element("depth");
    [canvas.width, canvas.height] = [CANVAS_WIDTH, (CANVAS_WIDTH * picture.height) / picture.width];
    const pen = canvas.getContext("2d");
    pen.drawImage(picture, 0, 0, canvas.width, canvas.height);
    Object.assign(pen, { lineWidth: 4, lineCap: "round", font: "20px system-ui" });
    for (const hand of hands) {
      const points = hand.pixels.map((pixel) => pixel.map((value) => ((value + 0.5) * CANVAS_WIDTH) / width));
      points.forEach((point, joint) => {
        pen.strokeStyle = pen.fillStyle = FINGER_COLOURS[Math.floor(((joint - 1) * 5) / (points.length - 1))] ?? SIDE_COLOURS[hand.side];
        pen.beginPath();
        pen.moveTo(...(points[parents[joint]] ?? point));
        pen.lineTo(...point);
        pen.stroke();
        pen.beginPath();
        pen.arc(...point, 5, 0, 2 * Math.PI);
        pen.fill();
      });
    }
  }
}
