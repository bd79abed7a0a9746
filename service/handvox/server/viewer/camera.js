// The one camera of the visitor's depth frames: a file or typed intrinsics, and the fields that are typed beside it.
import { contents } from "./files.js";
import { element } from "./server.js";

const LENS = ["fx", "fy", "cx", "cy"];
const OWN_FIELDS = new Set([
  ...LENS,
  ..."depth_unit width height cropped distortion is_range max_depth mirrored camera_to_world color".split(" "),
]);
const MOST_TRIED = 8;
const isNamedCamera = (file) => /(?<![a-z])cam(era)?(?![a-z])|intrinsic|calib/i.test(file.name);
// Lower is likelier to be the depth's camera.
const rank = (file) =>
  (isNamedCamera(file) ? 0 : 3) + (/depth/i.test(file.name) ? 0 : /colou?r|rgb/i.test(file.name) ? 2 : 1);

// A file's fields if it is in handvox's own form. Only the server can read the others.
async function ownFields(blob) {
  const fields = await new Response(blob).json().catch(() => null);
  const isOwn = LENS.every((name) => typeof fields?.[name] === "number");
  const isPlain = ([name, value]) => OWN_FIELDS.has(name) && (name === "color") === (value?.constructor === Object);
  return isOwn && Object.entries(fields).every(isPlain) ? fields : null;
}

export class CameraForm {
  #form = element("camera");
  #file = null; // its name, the parts of a request, and perhaps its fields
  #offered = []; // files that may be a camera, until a depth frame comes to try them on

  constructor(changed) {
    this.#form.onchange = ({ target }) => {
      if (LENS.includes(target.name) && target.value.trim()) [this.#file, this.#offered] = [null, []];
      this.#describe();
      changed();
    };
    element("clear-camera").onclick = () => {
      this.#replace(null);
      changed();
    };
    this.#describe();
  }

  get typed() {
    // Many phones' number pads have a comma in place of the point.
    const values = [...new FormData(this.#form)].map(([name, value]) => [name, value.trim().replace(",", ".")]);
    return Object.fromEntries(values.filter(([, value]) => value));
  }

  get parts() {
    return this.#file?.parts ?? {};
  }

  get isGiven() {
    return Boolean(this.#file) || LENS.every((name) => name in this.typed);
  }

  // All of the camera as parameters, which a stream needs; or null.
  get fields() {
    return this.#file && !this.#file.fields ? null : { ...this.#file?.fields, ...this.typed };
  }

  offer(cameras, rays) {
    const offered = cameras.length ? cameras.map((camera) => ({ camera, rays })) : rays ? [{ rays }] : [];
    const byRank = (a, b) => rank(a.camera ?? a.rays) - rank(b.camera ?? b.rays);
    this.#offered = [...offered, ...this.#offered].sort(byRank).slice(0, MOST_TRIED);
  }

  // Takes the first offered file that the server reads as a camera, and returns notes on those that are none.
  // If one that is named as a camera is refused, the camera before it must not stand in for it.
  async choose(tryParts, signal) {
    const refusals = [];
    for (const { camera, rays } of this.#offered) {
      const { name } = camera ?? rays;
      let parts;
      try {
        parts = { camera: await contents(camera), rays: await contents(rays) };
        await tryParts(parts);
      } catch (error) {
        if (!parts || error.code === "bad_camera") {
          refusals.push({ name, error, isNamed: isNamedCamera({ name }) });
          continue;
        }
        if (error.code !== "bad_frame") throw error;
      }
      const fields = rays ? null : await ownFields(parts.camera);
      signal.throwIfAborted();
      this.#replace({ name, parts, fields });
      return [];
    }
    signal.throwIfAborted();
    this.#offered = [];
    const named = refusals.find(({ isNamed }) => isNamed);
    if (!named) return refusals.map(({ name }) => `${name} holds no camera, so it was passed over.`);
    this.#replace(null);
    throw new Error(`${named.name}: ${named.error.message}`);
  }

  #replace(file) {
    [this.#file, this.#offered] = [file, []];
    this.#form.reset();
    this.#describe();
  }

  #describe() {
    const listed = (fields) =>
      Object.entries(fields)
        .map(([name, value]) => (typeof value === "object" ? name : `${name} ${value}`))
        .join(", ");
    const values = listed({ ...this.#file?.fields, ...this.typed });
    const origin = this.#file?.name ?? (values ? "typed" : "none: open its file, or type fx, fy, cx and cy");
    element("camera-in-use").value = values ? `${origin}: ${values}` : origin;
    element("clear-camera").hidden = !this.#file && !values;
  }
}
