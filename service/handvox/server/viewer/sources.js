// The viewer's sources. Each is an asynchronous generator of what `Display.show` takes, and ends with its signal.
import { contents } from "./files.js";
import { Connection, estimate, getJson, modelFor, preview, request, tracker } from "./server.js";

const FRAME_S = 1 / 30;
const WEBCAM_WIDTH = 640;
const MOST_PREVIEWS_KEPT = 1000;
const NO_DEPTH_MODEL = "Nothing here reads depth frames. Open them in the viewer of: handvox serve";
const NO_COLOR_MODEL = "This server reads no photos. Add --model color to handvox serve.";
const NO_CAMERA = "Depth needs its camera. Open its camera file, or type fx, fy, cx and cy below.";
const EIGHT_BITS =
  "An 8-bit picture holds no metric depth, and is read as a photo. For depth, open the sensor's own 16-bit frame.";
const NO_WEBCAM = {
  NotAllowedError:
    "Permission to use the camera was refused. Allow it for this page, with the icon at the start of the address " +
    "bar, and for the browser in the system's privacy settings. Then press Track my hands again.",
  NotFoundError: "The browser finds no camera. Connect one, and press Track my hands again.",
  NotReadableError: "The camera does not start. Close any program that is using it, and press Track my hands again.",
};

export const sleep = (seconds) => new Promise((wake) => setTimeout(wake, seconds * 1000));

async function timed(work) {
  const began = performance.now();
  return { result: await work(), latency: performance.now() - began };
}

// Plays `frames` in a loop. Each has a `caption`, and a `load` that gives the parts of its request.
// They are tracked if `fields` describes their camera. One that is paused on is estimated on its own.
async function* clip({ playback, display, signal }, frames, model, { typed = {}, fields = {}, hasDepth = true }) {
  const parameters = { ...model.parameters, ...typed };
  const track = fields && tracker({ ...parameters, ...fields }, signal);
  const previews = [];
  const refused = new Set();
  const faultsOfOneFrame = new Set(["bad_frame", "too_large"]);
  async function prepare(index) {
    const parts = await frames[index].load();
    const previewed = previews[index] ?? (await preview(parameters, { ...parts, color: null }, signal));
    if (index < MOST_PREVIEWS_KEPT) previews[index] = previewed;
    return { parts, previewed };
  }
  let ahead = {}; // the next frame is prepared while this one is drawn
  playback.load(frames.length);
  for (let count = 0, due = 0; ; count++) {
    const index = playback.position;
    const { caption } = frames[index];
    const still = playback.paused || frames.length === 1;
    let shown;
    try {
      const { parts, previewed } = await (ahead[index] ?? prepare(index));
      const cloud = hasDepth || frames.length > 1 ? {} : { cloud: true, cloud_points: 4096 };
      const answered = await timed(() =>
        still || !track ? estimate({ ...parameters, ...cloud }, parts, signal) : track(parts, count * FRAME_S),
      );
      shown = { ...previewed, ...answered, inset: parts.color };
      faultsOfOneFrame.add("bad_camera"); // now that the camera has fitted a frame
    } catch (error) {
      const isTheFrames = error instanceof RangeError || faultsOfOneFrame.has(error.code);
      if (!isTheFrames || refused.add(index).size === frames.length) throw Object.assign(error, { caption });
      if (refused.size === 1) display.note(`${caption}: ${error.message}`);
      shown = { result: { hands: [], error } };
    }
    const next = (index + 1) % frames.length;
    ahead = still ? {} : { [next]: prepare(next) };
    ahead[next]?.catch(() => {}); // it is reported when its turn comes
    if (!still) await sleep(due - performance.now() / 1000);
    due = Math.max(due, performance.now() / 1000 - FRAME_S) + FRAME_S;
    yield { ...shown, topology: model.topology, caption, still, state: frames.length > 1 ? "Playing" : "Still" };
    if (frames.length === 1) return;
  }
}

export async function* demo(page) {
  const model = await modelFor("depth", "rgbd");
  if (!model) throw new Error("The demo clip is depth, which this server does not read. Press Track my hands.");
  const typed = await getJson("clip/camera.json");
  const lines = (await (await request("clip/timestamps.txt")).body.text()).trim().split("\n");
  const frames = lines.map((line) => {
    let loaded;
    const load = async () => (loaded ??= { frame: (await request(`clip/${line.split(" ")[1]}`)).body });
    return { caption: "A synthetic clip, tracked by this server", load };
  });
  yield* clip(page, frames, model, { typed });
}

async function isGrey(file) {
  const pen = new OffscreenCanvas(16, 16).getContext("2d");
  pen.drawImage(await createImageBitmap(file, { resizeWidth: 16, resizeHeight: 16 }), 0, 0);
  return pen.getImageData(0, 0, 16, 16).data.every((value, i, all) => i % 4 > 1 || Math.abs(value - all[i + 1]) < 3);
}

export async function* photos(page, { frames, meantAsDepth }) {
  if (meantAsDepth || (await isGrey(frames[0].file).catch(() => false))) page.display.note(EIGHT_BITS);
  const model = await modelFor("color");
  if (!model) throw new Error(NO_COLOR_MODEL);
  const loading = frames.map(({ file }) => ({
    caption: `${file.name} · photo`,
    load: async () => ({ frame: await contents(file) }),
  }));
  yield* clip(page, loading, model, { hasDepth: false });
}

export async function* depthFiles(page, { frames }) {
  const { camera, display, signal } = page;
  const hasColour = frames.some((frame) => frame.color);
  const model = await (hasColour ? modelFor("rgbd", "depth") : modelFor("depth", "rgbd"));
  if (!model) throw new Error(NO_DEPTH_MODEL);
  const usesColour = model.input === "rgbd";
  if (hasColour && !usesColour) display.note("The colour is not used: this server lacks --model rgbd.");

  const tryParts = async (parts) =>
    preview(model.parameters, { frame: await contents(frames[0].file), ...parts }, signal);
  for (const note of await camera.choose(tryParts, signal)) display.note(note);
  if (!camera.isGiven) throw new Error(NO_CAMERA);
  const { typed, fields, parts } = camera;
  if (!fields && frames.length > 1) {
    display.note("Each frame is estimated on its own. To track them, type the intrinsics, or use handvox stream.");
  }
  const loading = frames.map(({ file, color }) => ({
    caption: color && usesColour ? `${file.name} + ${color.name}` : file.name,
    load: async () => ({ frame: await contents(file), color: usesColour && (await contents(color)), ...parts }),
  }));
  yield* clip(page, loading, model, { typed, fields });
}

// What `handvox stream --view` tracks.
export async function* feed({ display, playback, signal }, topology) {
  display.waitFor("Waiting for the stream. The first time, this can take a minute or two.");
  const connection = new Connection("view", signal);
  playback.load(Infinity);
  for (;;) {
    const { body, tail } = await connection.ask("next");
    const caption = body.result.source ?? "The stream";
    yield { ...body, topology, caption, picture: tail, latency: body.latency_ms, state: "Live" };
  }
}

async function openWebcam(signal) {
  const wanted = { video: { facingMode: "user", width: { ideal: WEBCAM_WIDTH } } };
  const stream = await navigator.mediaDevices.getUserMedia(wanted).catch((error) => {
    throw new Error(NO_WEBCAM[error.name] ?? `The browser gives no camera (${error.message}).`);
  });
  const close = () => stream.getTracks().forEach((track) => track.stop());
  if (signal.aborted) close();
  signal.throwIfAborted();
  signal.addEventListener("abort", close);
  const video = Object.assign(document.createElement("video"), { srcObject: stream, muted: true, playsInline: true });
  await video.play();
  return video;
}

// The model reads the true picture, so that sides are right, and the visitor sees it as in a mirror.
export async function* webcam({ display, playback, signal }) {
  if (!isSecureContext) {
    throw new Error(
      "Browsers give the camera only to pages on localhost or HTTPS. Open this page as localhost, if need be " +
        "through ssh -L, or start the server with --tls-cert and --tls-key.",
    );
  }
  display.waitFor("Loading the colour model. The first time, this can take a minute.");
  const model = await modelFor("color");
  if (!model) throw new Error(NO_COLOR_MODEL);
  signal.throwIfAborted();
  display.waitFor("Allow the browser to use the camera. Its pictures go to this page's server, which keeps none.");
  const video = await openWebcam(signal);
  const track = tracker(model.parameters, signal);
  const canvas = document.createElement("canvas");
  const pen = canvas.getContext("2d", { willReadFrequently: true });
  playback.load(Infinity);
  for (let due = 0; video.srcObject.active; ) {
    await sleep(due - performance.now() / 1000);
    const now = performance.now() / 1000;
    due = Math.max(due, now - FRAME_S) + FRAME_S;
    const width = (canvas.width = Math.min(video.videoWidth, WEBCAM_WIDTH));
    canvas.height = (width * video.videoHeight) / video.videoWidth;
    pen.drawImage(video, 0, 0, width, canvas.height);
    // toBlob waits until the page is idle, which it may never be while it draws.
    const encode = () => Uint8Array.fromBase64(canvas.toDataURL("image/jpeg", 0.85).split(",")[1]);
    const { result, latency } = await timed(() => track({ frame: encode() }, now));
    result.reason &&= "Hold a hand up to the camera.";
    const shown = { result, latency, picture: canvas, width, topology: model.topology };
    yield { ...shown, caption: "Your camera, mirrored", mirrored: true, state: "Live" };
  }
  throw new Error("The camera has stopped. Check that it is connected and allowed, and press Track my hands again.");
}
