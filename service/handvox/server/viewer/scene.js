// The 3D view, which keeps every hand in sight however it is turned.
import * as THREE from "./three.min.js";

export const SIDE_COLOURS = { right: "#ffaa6e", left: "#6ec8ff" };
export const FINGER_COLOURS = ["#ff5252", "#ffd740", "#69f0ae", "#40c4ff", "#e040fb"];
const PART_COLOURS = ["#cdcdcd", ...FINGER_COLOURS].map((name) => new THREE.Color(name).toArray());
const TO_THREE = { opencv: [1, -1, -1], openxr: [1, 1, 1], unity: [1, 1, -1] };
const HOME = new THREE.Vector3(0.2, 0.12, 1).normalize();
const FIELD_DEGREES = 30;
const LEAST_RADIUS_M = 0.11;
const MARGIN = 1.12;
const FOLLOWING_MS = 350; // the time constant with which the view follows the hands
const KEYS = {
  ArrowLeft: (controls) => controls.rotateLeft(-0.2),
  ArrowRight: (controls) => controls.rotateLeft(0.2),
  ArrowUp: (controls) => controls.rotateUp(-0.2),
  ArrowDown: (controls) => controls.rotateUp(0.2),
  "+": (controls) => controls.dollyIn(0.85),
  "=": (controls) => controls.dollyIn(0.85),
  "-": (controls) => controls.dollyOut(0.85),
};

export const labelOf = (hand) => `${hand.side} ${hand.score.toFixed(2)}`;
const vector = (values) => new THREE.Vector3(...values);
const attribute = (values) => new THREE.BufferAttribute(new Float32Array(values), 3);
const mean = (points) => points.reduce((sum, point) => sum.addScaledVector(point, 1 / points.length), vector([]));

// A picture's hands each have their own wrist as origin. These shifts lay them out as they are in the picture.
function shiftsByPixels(hands, scale) {
  const spread = (points, centre = mean(points)) => Math.hypot(...points.map((point) => point.distanceTo(centre)));
  const joints = hands.map((hand) => hand.joints.map((joint) => vector(joint).multiply(scale).setZ(0)));
  const pixels = hands.map((hand) => hand.pixels.map(([column, row]) => vector([column * scale.x, -row, 0])));
  const metresPerPixel = Math.max(...hands.map((_, index) => spread(joints[index]) / spread(pixels[index])));
  const middle = mean(pixels.flat());
  return pixels.map((own, index) => mean(own).sub(middle).multiplyScalar(metresPerPixel).sub(mean(joints[index])));
}

// A hand's cloud if it has one, or else its mesh, or else its joints.
function drawingOf(hand, topology, materials) {
  const geometry = new THREE.BufferGeometry();
  if (hand.vertices && !hand.cloud) {
    geometry.setIndex((topology.indices ??= topology.faces.flat()));
    geometry.setAttribute("position", attribute(hand.vertices)).computeVertexNormals();
    return new THREE.Mesh(geometry, materials[hand.side]);
  }
  const { points, parts } = hand.cloud ?? { points: hand.joints.flat(), parts: hand.joints.map(() => 0) };
  geometry.setAttribute("position", attribute(points));
  geometry.setAttribute("color", attribute(parts.flatMap((part) => PART_COLOURS[part])));
  return new THREE.Points(geometry, materials.points);
}

export class MeshView {
  #hands = []; // each one's drawing, label and wrist
  #centre = vector([]);
  #radius = LEAST_RADIUS_M;
  #distance = 1; // from which that sphere fills the view
  #shownAt = 0;
  #drawing = false;

  constructor(canvas, labels) {
    this.labels = labels;
    this.renderer = new THREE.WebGLRenderer({ canvas, antialias: true });
    this.camera = new THREE.PerspectiveCamera(FIELD_DEGREES, 1, 0.02, 100);
    const light = new THREE.DirectionalLight("white", 2);
    light.position.set(0.4, 0.6, 1);
    this.camera.add(light, light.target);
    this.scene = new THREE.Scene().add(this.camera, new THREE.HemisphereLight("white", "#334", 1));
    this.scene.background = new THREE.Color("#1d222b");
    const skin = (side) => new THREE.MeshLambertMaterial({ color: SIDE_COLOURS[side], side: THREE.DoubleSide });
    const points = new THREE.PointsMaterial({ size: 0.008, vertexColors: true });
    this.materials = { left: skin("left"), right: skin("right"), points };

    this.controls = new THREE.OrbitControls(this.camera, canvas);
    this.controls.addEventListener("change", () => this.#drawSoon());
    canvas.onkeydown = (event) => {
      if (!(event.key in KEYS) || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      KEYS[event.key](this.controls);
    };
    this.reset();
    new ResizeObserver(() => {
      const { clientWidth: width, clientHeight: height } = canvas;
      const density = Math.min(devicePixelRatio, 2);
      this.renderer.setSize(width * density, height * density, false);
      this.camera.aspect = width / height;
      this.camera.updateProjectionMatrix();
      this.#frame(this.#centre, this.#radius);
    }).observe(canvas.parentElement);
  }

  reset() {
    this.controls.target.copy(this.#centre);
    this.camera.position.copy(this.#centre).addScaledVector(HOME, this.#distance);
    this.controls.update();
  }

  show(hands, { topology, axes = "opencv", still, mirrored, aboutWrist } = {}) {
    const atOnce = still || hands.length !== this.#hands.length;
    for (const { drawing } of this.#hands) drawing.removeFromParent().geometry.dispose();
    const scale = vector(TO_THREE[axes]).setX(mirrored ? -1 : 1);
    const shifts = aboutWrist ? shiftsByPixels(hands, scale) : hands.map(() => vector([]));
    this.#hands = hands.map((hand, index) => {
      const drawing = drawingOf(hand, topology, this.materials);
      drawing.scale.copy(scale);
      drawing.position.copy(shifts[index]);
      this.scene.add(drawing);
      drawing.geometry.computeBoundingSphere();
      drawing.updateMatrix();
      const label = Object.assign(document.createElement("span"), { textContent: labelOf(hand) });
      label.style.color = SIDE_COLOURS[hand.side];
      const bounds = drawing.geometry.boundingSphere.clone().applyMatrix4(drawing.matrix);
      return { drawing, label, bounds, wrist: vector(hand.joints[0]).applyMatrix4(drawing.matrix) };
    });
    this.labels.replaceChildren(...this.#hands.map(({ label }) => label));
    if (hands.length) this.#follow(atOnce ? 1 : 1 - Math.exp((this.#shownAt - performance.now()) / FOLLOWING_MS));
    this.#shownAt = performance.now();
    this.#drawSoon();
  }

  // The view follows the hands and closes in slowly, but widens at once.
  #follow(share) {
    const spheres = this.#hands.map(({ bounds }) => bounds);
    const centre = this.#centre.clone().lerp(mean(spheres.map(({ center }) => center)), share);
    const needed = Math.max(LEAST_RADIUS_M, ...spheres.map(({ center, radius }) => center.distanceTo(centre) + radius));
    this.#frame(centre, needed + Math.max(this.#radius - needed, 0) * (1 - share));
  }

  // Moves the camera with a sphere, and keeps how the visitor has turned, zoomed and panned.
  #frame(centre, radius) {
    const halfAngle = Math.atan(Math.tan((FIELD_DEGREES * Math.PI) / 360) * Math.min(this.camera.aspect, 1));
    const distance = (MARGIN * radius) / Math.sin(halfAngle);
    for (const point of [this.camera.position, this.controls.target]) {
      point.sub(this.#centre).multiplyScalar(distance / this.#distance).add(centre);
    }
    [this.#centre, this.#radius, this.#distance] = [centre, radius, distance];
    Object.assign(this.controls, { minDistance: distance / 5, maxDistance: distance * 5 });
    this.#drawSoon();
  }

  // Once for all the changes that one event makes.
  #drawSoon() {
    if (this.#drawing) return;
    this.#drawing = true;
    queueMicrotask(() => {
      this.#drawing = false;
      this.renderer.render(this.scene, this.camera);
      for (const { label, wrist } of this.#hands) {
        const { x, y, z } = wrist.clone().project(this.camera);
        label.hidden = Math.abs(z) > 1;
        Object.assign(label.style, { left: `${50 + 50 * x}%`, top: `${50 - 50 * y}%` });
      }
    });
  }
}
