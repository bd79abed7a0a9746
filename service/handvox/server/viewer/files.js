// Sorts the files that were chosen or dropped into frames, their colour pictures, and what may be their camera.

const MOST_BYTES = 64 * 2 ** 20;
const MOST_OPENED = 100;
const SAME_MOMENT_S = 0.02;
const KINDS = Object.entries({
  other: /^\.|_overlay\.png$|^(timestamps|depth|rgb)\.txt$|\.jsonl$/i,
  rays: /^rays\.npy$/i,
  camera: /\.(json|ya?ml|txt|xml|csv)$|^(k|cam(era)?|calib(ration)?|(camera_?)?(intrinsics?|matrix))\.np[yz]$/i,
  recording: /\.(bag|db3|mcap|mkv|mp4|mov|m4v|avi|webm)$/i,
  picture: /\.(jpe?g|webp|bmp|hei[cf])$/i,
  depth: /\.(png|tiff?|pgm|pfm|np[yz]|raw|bin|dat|z16|exr)$/i,
});
const ROLE = /colou?r|rgb|depth/gi;
const NEITHER_ROLE = /(?<![a-z])(ir|infrared|conf(idence)?|mask|label)s?(?![a-z])/i;
const naturally = new Intl.Collator("en", { numeric: true }).compare;

export const chosen = (files) => [...files].map((file) => ({ file, path: file.webkitRelativePath || file.name }));

export async function dropped({ items, files }) {
  const entries = [...items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  return entries.some((entry) => entry.isDirectory) ? (await Promise.all(entries.map(filesIn))).flat() : chosen(files);
}

async function filesIn(entry) {
  if (entry.isFile) return [{ file: await new Promise(entry.file.bind(entry)), path: entry.fullPath.slice(1) }];
  const reader = entry.createReader();
  const found = [];
  for (let batch; (batch = await new Promise(reader.readEntries.bind(reader))).length; ) {
    found.push(...batch.filter(({ name }) => !name.startsWith(".")));
  }
  return (await Promise.all(found.map(filesIn))).flat();
}

// A file is read before it is sent, since a browser reports one that has gone as if the server had.
export async function contents(file) {
  if (file?.size > MOST_BYTES) throw new RangeError("the file is over the limit of 64 MiB; shrink or crop it");
  return file && new Blob([await file.arrayBuffer()]);
}

async function kindOf(file) {
  const kind = KINDS.find(([, pattern]) => pattern.test(file.name))?.[0] ?? "unknown";
  if (kind !== "depth" && kind !== "unknown") return kind;
  const head = new Uint8Array(await file.slice(0, 26).arrayBuffer());
  const startsWith = (...bytes) => bytes.every((byte, index) => head[index] === byte);
  if (startsWith(0x89, 0x50, 0x4e, 0x47)) return head[24] <= 8 ? "picture" : "depth"; // by its bits a channel
  return startsWith(0xff, 0xd8, 0xff) ? "picture" : kind;
}

const folderOf = ({ path }) => path.slice(0, path.lastIndexOf("/") + 1);
const stemOf = ({ file }) => file.name.replace(/\.[^.]*$/, "");
const withoutRole = (name) => name.toLowerCase().replace(ROLE, "").replace(/^[-_. ]+|[-_. ]+$/g, "");
const momentOf = (item) => withoutRole(stemOf(item));
const saysDepth = ({ path }) => /depth[^/]*$|(^|\/)depth\/[^/]*$/i.test(path);
// In the frames' folder, in its `color` or `rgb`, or in one whose name differs only in those words and `depth`.
const isBeside = (picture, folder) =>
  [folder, `${folder}/`].map(withoutRole).includes(withoutRole(folderOf(picture)));

function withColour(frames, pictures) {
  // One frame and one picture go together, unless their numbers say that they are of different moments.
  if (frames.length === 1 && pictures.length === 1) {
    const numbers = [frames[0], pictures[0]].map((item) => stemOf(item).replace(/\D/g, "")).filter(Boolean);
    if (new Set(numbers).size < 2) return [{ ...frames[0], color: pictures[0].file }];
  }
  const byMoment = new Map(pictures.map((picture) => [momentOf(picture), picture.file]));
  // Frames that are named by their time, as TUM's are, are a little off their pictures.
  const timeOf = (item) => (/^\d+\.\d+$/.test(momentOf(item)) ? Number(momentOf(item)) : NaN);
  const timed = pictures.map((picture) => [timeOf(picture), picture.file]).filter(([time]) => time);
  const nearest = (time) => {
    const gap = ([other]) => Math.abs(other - time);
    return timed.filter((each) => gap(each) <= SAME_MOMENT_S).sort((a, b) => gap(a) - gap(b))[0]?.[1];
  };
  return frames.map((frame) => ({ ...frame, color: byMoment.get(momentOf(frame)) ?? nearest(timeOf(frame)) }));
}

// `frames` are those of one folder, in order. Each has `file` and `path`, and a depth frame perhaps `color`.
export async function sortFiles(items) {
  const notes = [];
  // Opening a file takes milliseconds, so the first of a long numbered series stands for all of it.
  for (const series of Map.groupBy(items, (item) => folderOf(item) + item.file.name.replace(/\d+/g, "0")).values()) {
    const shared = series.length > MOST_OPENED && (await kindOf(series[0].file));
    await Promise.all(series.map(async (item) => (item.kind = shared || (await kindOf(item.file)))));
  }
  if (items.length === 1 && items[0].kind === "unknown") items[0].kind = "depth"; // for the server to say what it is
  const ordered = items.toSorted((a, b) => naturally(folderOf(a), folderOf(b)) || naturally(a.path, b.path));
  const { depth = [], picture = [], camera = [], rays = [], recording = [] } = Object.groupBy(ordered, (i) => i.kind);

  const isPhotos = depth.length === 0;
  const all = isPhotos ? picture : depth;
  const plain = all.filter((item) => !NEITHER_ROLE.test(item.path.split("/").slice(-2).join("/")));
  const eligible = plain.length ? plain : all;
  const folder = eligible.length ? folderOf(eligible[0]) : null;
  let frames = eligible.filter((item) => folderOf(item) === folder);
  if (frames.length < eligible.length) notes.push(`Several folders hold frames. These are from ${folder || "./"}`);

  if (!isPhotos) {
    const beside = picture.filter((item) => isBeside(item, folder));
    const colours = beside.filter((item) => !saysDepth(item) && !NEITHER_ROLE.test(item.file.name));
    frames = withColour(frames, colours);
    const lacking = frames.filter((frame) => !frame.color).length;
    if (colours.length && lacking) {
      notes.push(`No picture has the name of ${lacking} of the ${frames.length} depth frames, so they have no colour.`);
    }
  }
  // A camera file counts if it is beside the frames or above them. The nearest comes first.
  const inReach = (found) =>
    found
      .filter((item) => folder?.startsWith(folderOf(item)) ?? true)
      .sort((a, b) => folderOf(b).length - folderOf(a).length)
      .map((item) => item.file);
  const meantAsDepth = isPhotos && frames.length > 0 && saysDepth(frames[0]);
  return { frames, isPhotos, meantAsDepth, cameras: inReach(camera), rays: inReach(rays)[0], recording, notes };
}
