// Plays one source at a time, and starts it again when the server comes back.
import { CameraForm } from "./camera.js";
import { Display } from "./display.js";
import { chosen, dropped, sortFiles } from "./files.js";
import { Playback } from "./playback.js";
import { element, getJson } from "./server.js";
import { demo, depthFiles, feed, photos, sleep, webcam } from "./sources.js";

const RETRY_S = 1;
const display = new Display();
const playback = new Playback(() => display.setPaused(playback.paused));
const camera = new CameraForm(() => current.takesCamera && play(current));
const START = { source: home, caption: "" };
const WEBCAM = { source: webcam, caption: "Your camera" };
let current = START;
let stopping = new AbortController();
let depthChoice = null; // the last depth frames, for a camera file that comes after them

// `handvox stream --view` answers feed.json with its stream's topology. A server's is null.
async function* home(page) {
  const topology = await getJson("viewer/feed.json");
  document.body.classList.toggle("feed", Boolean(topology));
  element("home").textContent = topology ? "Show the stream" : "Demo clip";
  yield* topology ? feed(page, topology) : demo(page);
}

function stop(state, message, caption) {
  stopping.abort();
  playback.load(0);
  display.clear(state, message, caption);
  element("webcam").textContent = "Track my hands";
}

// Plays a source in place of the last, with the `files` that it reads and the `notes` that go with them.
async function play(choice) {
  stop("Loading", "Loading…", choice.caption);
  if (choice !== current) playback.position = 0;
  current = choice;
  display.clearNotes();
  for (const note of choice.notes ?? []) display.note(note);
  if (choice === WEBCAM) element("webcam").textContent = "Stop my camera";
  const { signal: replaced } = (stopping = new AbortController());
  while (!replaced.aborted) {
    const attempt = new AbortController();
    const { signal } = attempt;
    replaced.onabort = () => attempt.abort();
    try {
      for await (const shown of choice.source({ display, playback, camera, signal }, choice.files)) {
        await display.show(shown, signal);
        if (shown.state !== "Still") await playback.advance(signal);
      }
      return;
    } catch (error) {
      if (replaced.aborted) return;
      if (error.code === "unauthorized") element("key-form").hidden = false;
      if (!error.mayPass) return stop("Stopped", error.message, error.caption);
      display.clear("Reconnecting", `${error.message.replace(/;.*/, ".")} This page keeps trying.`);
    } finally {
      attempt.abort();
    }
    await sleep(RETRY_S);
  }
}

// A file's name as one word of a shell's command.
function quoted(path) {
  const word = path.replace(/^-/, "./-");
  return /^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

async function open(finding) {
  stop("Loading", "Reading the files…", "");
  display.clearNotes();
  const { signal } = (stopping = new AbortController());
  let files;
  try {
    files = await sortFiles(await finding);
  } catch (error) {
    return signal.aborted || stop("Stopped", `The files cannot be read: ${error.message}`);
  }
  if (signal.aborted) return;
  const { frames, isPhotos, cameras, rays, recording, notes } = files;
  const caption = frames[0]?.file.name;
  if (frames.length && isPhotos) return play({ source: photos, files, caption, notes });
  if (!frames.length && recording.length) {
    const command = `handvox stream ${quoted(recording[0].path)} --view`;
    return stop("Stopped", `This page plays no recordings. Run: ${command}`, recording[0].file.name);
  }
  if (!frames.length && !cameras.length && !rays) return stop("Stopped", "None of these files is a frame or a photo.");
  camera.offer(cameras, rays);
  if (frames.length) depthChoice = { source: depthFiles, files, caption, notes, takesCamera: true };
  if (depthChoice) play(depthChoice);
  else stop("Stopped", "Now open the depth frames of this camera.", (cameras[0] ?? rays).name);
}

function playNow(choice) {
  playback.pause(false);
  play(choice);
}

element("webcam").onclick = () => (current === WEBCAM && !stopping.signal.aborted ? play(START) : playNow(WEBCAM));
element("home").onclick = () => playNow(START);
element("reset").onclick = () => display.meshView.reset();
element("key").onchange = () => play(current);
for (const form of document.forms) form.onsubmit = (event) => event.preventDefault();
for (const id of ["files", "folder"]) {
  element(`open-${id}`).onclick = () => element(id).click();
  element(id).onchange = ({ target }) => {
    open(chosen(target.files));
    target.value = ""; // so that the same file can be chosen again
  };
}

const hasFiles = (event) => event.dataTransfer.types.includes("Files");
document.ondragover = (event) => {
  if (document.body.classList.toggle("dragging", hasFiles(event))) event.preventDefault();
};
document.ondragleave = (event) => void (event.relatedTarget || document.body.classList.remove("dragging"));
document.ondrop = (event) => {
  document.body.classList.remove("dragging");
  if (!hasFiles(event)) return;
  event.preventDefault();
  open(dropped(event.dataTransfer));
};
document.onkeydown = (event) => {
  if (event.target.closest("form") || event.ctrlKey || event.metaKey || event.altKey) return;
  const id = { " ": event.target.matches("button") ? null : "pause", r: "reset" }[event.key.toLowerCase()];
  if (!id || element(id).disabled || element(id).hidden) return;
  event.preventDefault();
  element(id).click();
};

display.setPaused(playback.paused);
play(START);
