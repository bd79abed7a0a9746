// The orbitable 3D view.
import * as THREE from "./three.min.js";

export const SIDE_COLOURS = { right: "#ffaa6e", left: "#6ec8ff" };
export const FINGER_COLOURS = ["#ff5252", "#ffd740", "#69f0ae", "#40c4ff", "#e040fb"];
const PART_COLOURS = ["#cdcdcd", ...FINGER_COLOURS].map((name) => new THREE.Color(name).toArray());
const TO_THREE = { opencv: [1, -1, -1], openxr: [1, 1, 1], unity: [1, 1, -1] };

export class MeshView {
  constructor(canvas) {
    this.renderer = new THREE.WebGLRenderer({ canvas, antialias: true });
    this.camera = new THREE.PerspectiveCamera(35, 1, 0.01, 20);
    this.camera.position.set(0.15, 0.08, 0.5);
    const light = new THREE.DirectionalLight("white", 2);
    light.position.set(0.4, 0.6, 1);
    this.camera.add(light);
    this.scene = new THREE.Scene().add(this.camera, new THREE.HemisphereLight("white", "#334", 1));
    this.scene.background = new THREE.Color("#1d222b");
    this.meshes = [];
    this.cloud = new THREE.Points(new THREE.BufferGeometry(), new THREE.PointsMaterial({ size: 0.008, vertexColors: true }));
    this.cloud.frustumCulled = false;
    this.scene.add(this.cloud);
    this.centre = null;
    this.controls = new THREE.OrbitControls(this.camera, canvas);
    this.controls.addEventListener("change", () => this.draw());
    new ResizeObserver(() => {
      this.renderer.setSize(canvas.clientWidth * devicePixelRatio, canvas.clientHeight * devicePixelRatio, false);
      this.camera.aspect = canvas.clientWidth / canvas.clientHeight;
      this.camera.updateProjectionMatrix();
      this.draw();
    }).observe(canvas.parentElement);
  }

  // The view follows the hands slowly, or at once for a still frame.
  show(hands, faces, axes, still) {
    const scale = new THREE.Vector3(...TO_THREE[axes]);
    const centre = new THREE.Vector3();
    for (const hand of hands) centre.addScaledVector(new THREE.Vector3(...hand.joints[9]).multiply(scale), 1 / hands.length);
    this.centre = hands.length ? (this.centre ?? centre).lerp(centre, still ? 1 : 0.05) : null;
    while (this.meshes.length < hands.length) {
      const mesh = new THREE.Mesh(new THREE.BufferGeometry(), new THREE.MeshLambertMaterial({ side: THREE.DoubleSide }));
      mesh.geometry.setIndex(faces);
      mesh.geometry.setAttribute("position", new THREE.BufferAttribute(new Float32Array(hands[0].vertices.length), 3));
      mesh.frustumCulled = false;
      this.meshes.push(mesh);
      this.scene.add(mesh);
    }
    this.meshes.forEach((mesh, index) => {
      mesh.visible = index < hands.length && !hands[index].cloud;
      if (!mesh.visible) return;
      mesh.geometry.attributes.position.copyArray(hands[index].vertices).needsUpdate = true;
      mesh.geometry.computeVertexNormals();
      mesh.material.color.set(SIDE_COLOURS[hands[index].side]);
      mesh.scale.copy(scale);
      mesh.position.copy(this.centre).negate();
    });
    this.showClouds(hands.flatMap((hand) => hand.cloud ?? []), scale);
    this.draw();
  }

  showClouds(clouds, scale) {
    this.cloud.visible = clouds.length > 0;
    if (!this.cloud.visible) return;
    const attribute = (values) => new THREE.BufferAttribute(new Float32Array(values), 3);
    this.cloud.geometry.dispose();
    this.cloud.geometry.setAttribute("position", attribute(clouds.flatMap((cloud) => [...cloud.points])));
    this.cloud.geometry.setAttribute("color", attribute(clouds.flatMap((cloud) => cloud.parts.flatMap((part) => PART_COLOURS[part]))));
    this.cloud.scale.copy(scale);
    this.cloud.position.copy(this.centre).negate();
  }

  draw() {
    this.renderer.render(this.scene, this.camera);
  }
}
