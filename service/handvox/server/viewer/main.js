// The viewer's three sources: the demo clip, a dropped frame, and the feed of `handvox stream --view`.
import { Display, element, unpack } from "./display.js";

const MOST_IN_FLIGHT = 2;
const NO_MODEL = {
  color: "This picture holds no metric depth. For a photo of a hand, start the server with --model color.",
  depth: "This server reads pictures, not depth. Drop a photo of a hand.",
};
const display = new Display();
let stop = () => {};
let dropped = {};

async function request(path, init = {}) {
  const key = element("key").value;
  const response = await fetch(path, { ...init, headers: { ...init.headers, ...(key && { Authorization: `Bearer ${key}` }) } });
  if (response.status === 401) element("key-label").hidden = false;
  if (!response.ok) throw new Error((await response.json().catch(() => null))?.error?.message ?? response.statusText);
  return response;
}

async function preview(query, body) {
  const response = await request(`v1/preview?${query}`, { method: "POST", body });
  return { picture: await createImageBitmap(await response.blob()), width: Number(response.headers.get("X-Frame-Width")) };
}

function connect(path, protocols) {
  const socket = new WebSocket(new URL(path, location.href).href.replace(/^http/, "ws"), protocols);
  socket.binaryType = "arraybuffer";
  socket.onclose = () => (element("message").textContent ||= "The stream has ended.");
  return socket;
}

// A JPEG, or a PNG that is not 16-bit grey.
async function isPicture(file) {
  const head = new Uint8Array((await file?.slice(0, 26).arrayBuffer()) ?? 0);
  const startsWith = (...bytes) => bytes.every((byte, index) => head[index] === byte);
  return startsWith(0xff, 0xd8, 0xff) || (startsWith(0x89, 0x50, 0x4e, 0x47) && !(head[24] === 16 && head[25] === 0));
}

// Runs one source in place of the last, and shows why it failed.
async function start(source) {
  stop();
  const stopping = new AbortController();
  stop = () => stopping.abort();
  element("message").textContent = "";
  try {
    if (source === watchFeed) return watchFeed(await (await request("v1/topology")).json());
    const input = source === showDropped && (await isPicture(dropped.frame)) ? "color" : "depth";
    const model = (await (await request("v1/models")).json()).models.find((each) => each.input === input);
    if (!model) throw new Error(NO_MODEL[input]);
    const query = new URLSearchParams({ model: model.name });
    await source(await (await request(`v1/topology?${query}`)).json(), stopping.signal, model);
  } catch (error) {
    if (!stopping.signal.aborted) element("message").textContent = error.message;
  }
}

async function playClip(topology, signal, model) {
  element("caption").textContent = "A synthetic clip, tracked live by this server";
  const query = new URLSearchParams(await (await request("clip/camera.json")).json());
  query.set("model", model.name);
  const frames = [];
  for (const line of (await (await request("clip/timestamps.txt")).text()).trim().split("\n")) {
    const data = await (await request(`clip/${line.split(" ")[1]}`, { signal })).arrayBuffer();
    frames.push({ data, ...(await preview(query, data)) });
  }
  signal.throwIfAborted();
  const key = [...element("key").value].map((letter) => letter.charCodeAt(0).toString(16).padStart(2, "0")).join("");
  const socket = connect(`v1/track?${query}&mesh=${topology.faces.length > 0}&packed=true`, key ? ["handvox", `key.${key}`] : []);
  const sentAt = new Map();
  const began = performance.now();
  let last = -1;
  const timer = setInterval(() => {
    const frame = Math.floor(((performance.now() - began) * 30) / 1000);
    if (frame === last || socket.readyState !== WebSocket.OPEN || sentAt.size >= MOST_IN_FLIGHT) return;
    sentAt.set((last = frame), performance.now());
    socket.send(JSON.stringify({ frame, timestamp: frame / 30 }));
    socket.send(frames[frame % frames.length].data);
  }, 5);
  socket.onmessage = ({ data }) => {
    if (typeof data === "string") return void (element("message").textContent = JSON.parse(data).error.message);
    const result = unpack(data).body;
    const latency = performance.now() - sentAt.get(result.frame);
    for (const frame of sentAt.keys()) if (frame <= result.frame) sentAt.delete(frame);
    display.show({ result, topology, latency, ...frames[result.frame % frames.length] });
  };
  signal.onabort = () => {
    clearInterval(timer);
    socket.onclose = socket.onmessage = null;
    socket.close();
  };
}

async function showDropped(topology, signal, model) {
  if (!dropped.frame) throw new Error("Now drop a depth frame.");
  element("caption").textContent = dropped.frame.name;
  const typed = [...element("camera").elements].filter((input) => input.value.trim());
  const query = new URLSearchParams(typed.map((input) => [input.name, input.value.trim()]));
  query.set("model", model.name);
  if (model.input === "color") {
    query.set("cloud", "true");
    query.set("cloud_points", "4096");
  }
  const body = new FormData();
  for (const [name, file] of Object.entries(dropped)) body.append(name, file);
  const shown = await preview(query, body);
  const began = performance.now();
  const init = { method: "POST", body, signal, headers: { Accept: "application/octet-stream" } };
  const result = unpack(await (await request(`v1/estimate?${query}&mesh=${topology.faces.length > 0}`, init)).arrayBuffer()).body;
  display.show({ result, topology, latency: performance.now() - began, still: true, ...shown });
}

function watchFeed(topology) {
  const socket = connect("view");
  socket.onopen = () => socket.send("next");
  socket.onmessage = async ({ data }) => {
    const { body, tail } = unpack(data);
    display.show({ ...body, topology, latency: body.latency_ms, picture: await createImageBitmap(tail) });
    requestAnimationFrame(() => socket.send("next"));
  };
}

function take(files) {
  for (const file of files) {
    dropped[/\.(json|ya?ml|txt)$/i.test(file.name) ? "camera" : file.name === "rays.npy" ? "rays" : "frame"] = file;
  }
  start(showDropped);
}

if (location.hash === "#view") {
  start(watchFeed);
} else {
  element("controls").hidden = false;
  element("controls").onsubmit = (event) => event.preventDefault();
  element("play").onclick = () => start(playClip);
  element("key").onchange = () => start(dropped.frame ? showDropped : playClip);
  element("camera").onchange = () => start(showDropped);
  element("files").onchange = (event) => take(event.target.files);
  document.ondragover = (event) => event.preventDefault();
  document.ondrop = (event) => {
    event.preventDefault();
    take(event.dataTransfer.files);
  };
  start(playClip);
}
