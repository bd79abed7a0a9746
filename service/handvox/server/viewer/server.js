// Requests and streams to the server that this page came from.

export const element = (id) => document.getElementById(id);

// A refusal, with the code that the server gave it.
export class Refused extends Error {
  constructor({ code, message }) {
    super(code === "unauthorized" ? "This server needs its API key. Enter it above." : message);
    this.code = code;
  }

  get mayPass() {
    return ["unavailable", "overloaded", "timed_out"].includes(this.code);
  }
}

const unreachable = () => new Refused({ code: "unavailable", message: "The server does not answer." });

// A list goes with commas, and an object as JSON.
const asText = (value) => (value.constructor === Object ? JSON.stringify(value) : value);
const query = (parameters) =>
  new URLSearchParams(Object.entries(parameters).flatMap(([k, v]) => (v === null ? [] : [[k, asText(v)]])));

export async function request(path, init = {}) {
  const key = element("key").value.trim();
  if (/[^ -~]/.test(key)) throw new Refused({ code: "unauthorized" });
  const headers = { ...init.headers, ...(key && { Authorization: `Bearer ${key}` }) };
  let response, body;
  try {
    response = await fetch(path, { ...init, headers });
    body = await response.blob();
  } catch {
    throw unreachable();
  }
  if (response.ok) return { body, headers: response.headers };
  const { error } = await new Response(body).json().catch(() => ({}));
  if (error) throw new Refused(error);
  throw response.status >= 502 ? unreachable() : new Error(`The server answered with status ${response.status}.`);
}

export const getJson = async (path) => JSON.parse(await (await request(path, { cache: "no-cache" })).body.text());

// Sends `parts`, an object of blobs, as a form.
function post(path, parameters, parts, signal) {
  const body = new FormData();
  for (const [name, part] of Object.entries(parts)) if (part) body.append(name, part);
  const headers = { Accept: "application/octet-stream" };
  return request(`${path}?${query(parameters)}`, { method: "POST", body, headers, signal });
}

export async function preview(...sent) {
  const { body, headers } = await post("v1/preview", ...sent);
  return { picture: body, width: Number(headers.get("X-Frame-Width")) };
}

export async function estimate(...sent) {
  return unpack(await (await post("v1/estimate", ...sent)).body.arrayBuffer()).body;
}

// A packed message is a length, that much JSON, the arrays that the JSON points to, and perhaps a picture.
function unpack(buffer) {
  const start = 4 + new DataView(buffer).getUint32(0, true);
  const body = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, start - 4)));
  const floats = ({ offset, length }) => new Float32Array(buffer, start + offset, length / 4);
  let end = start;
  for (const hand of (body.result ?? body).hands) {
    for (const place of [hand.vertices, hand.occupancy?.values, hand.cloud?.points]) if (place) end += place.length;
    hand.vertices &&= floats(hand.vertices);
    if (hand.cloud) hand.cloud.points = floats(hand.cloud.points);
  }
  return { body, tail: new Blob([new Uint8Array(buffer, end)]) };
}

// A WebSocket that has one question open at a time. It opens anew after the server has closed it for being idle.
export class Connection {
  #socket;

  constructor(path, signal) {
    this.url = new URL(path, location.href).href.replace(/^http/, "ws");
    this.signal = signal;
    signal.addEventListener("abort", () => this.#socket?.close());
  }

  async ask(...messages) {
    this.signal.throwIfAborted();
    const { promise, resolve, reject } = Promise.withResolvers();
    const send = () => messages.forEach((message) => this.#socket.send(message));
    if (this.#socket?.readyState === WebSocket.OPEN) send();
    else this.#open().onopen = send;
    this.#socket.onmessage = ({ data }) => resolve(data);
    this.#socket.onclose = () => reject(unreachable());
    const answer = await promise;
    if (typeof answer === "string") throw new Refused(JSON.parse(answer).error);
    return unpack(answer);
  }

  #open() {
    const key = [...element("key").value.trim()].map((letter) => letter.charCodeAt(0).toString(16)).join("");
    this.#socket = new WebSocket(this.url, key ? ["handvox", `key.${key}`] : []);
    this.#socket.binaryType = "arraybuffer";
    return this.#socket;
  }
}

// Returns a function that tracks the hands in one more frame.
export function tracker(parameters, signal) {
  const connection = new Connection(`v1/track?${query({ ...parameters, packed: true })}`, signal);
  return async ({ frame, color }, timestamp) => {
    const halves = color ? [frame, color] : [frame];
    const { body } = await connection.ask(JSON.stringify({ timestamp, with_color: Boolean(color) }), ...halves);
    if (body.error) throw new Refused(body.error);
    return body;
  };
}

// The server's first model for the first of these kinds of input that it has, with its topology.
export async function modelFor(...inputs) {
  const { models } = await getJson("v1/models");
  const model = inputs.map((input) => models.find((each) => each.input === input)).find(Boolean);
  if (!model) return null;
  const topology = await getJson(`v1/topology?${query({ model: model.name })}`);
  return { input: model.input, topology, parameters: { model: model.name, mesh: topology.faces.length > 0 } };
}
