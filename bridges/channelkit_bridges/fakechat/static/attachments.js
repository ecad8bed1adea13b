// Files and pictures. A plain link or <img> cannot send the Authorization header, so they are fetched into blobs.
// A blob's address has the page's origin and none of the hub's headers, so its type must be one that cannot run script.

import { h, icon, size, toast } from "./dom.js";
import { fetchFromHub } from "./hub.js";

const PICTURE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
/** A larger picture is offered as a download. */
const LARGEST_PICTURE_BYTES = 10 * 2 ** 20;
// The browser needs the blob until it has saved it, which may wait for its user to choose a folder.
const KEEP_DOWNLOAD_MS = 5 * 60 * 1000;

/** By a picture's `url`, the promise of its blob's address. A message is drawn again at each edit or reaction. */
const pictures = new Map();
const downloading = new Set();

async function blobAddress(response, type) {
  const blob = await response.blob();
  return URL.createObjectURL(blob.slice(0, blob.size, type));
}

async function fetchPicture(url) {
  const response = await fetchFromHub(url);
  const type = response.headers.get("Content-Type");
  // Another bridge's event may not state its file's size.
  if (!PICTURE_TYPES.includes(type) || Number(response.headers.get("Content-Length")) > LARGEST_PICTURE_BYTES) {
    await response.body.cancel();
    throw new Error("The file cannot be shown as a picture.");
  }
  return blobAddress(response, type);
}

function picture(url, name, fallback) {
  const image = h("img", { alt: name, onerror: () => link.replaceWith(fallback) });
  const link = h("a.picture", { target: "_blank" }, image);
  if (!pictures.has(url)) pictures.set(url, fetchPicture(url));
  pictures.get(url).then(
    (address) => (link.href = image.src = address),
    () => {
      pictures.delete(url);
      link.replaceWith(fallback);
    },
  );
  return link;
}

async function download(url, name, progress) {
  if (downloading.has(url)) return;
  downloading.add(url);
  const label = progress.textContent;
  progress.textContent = "Downloading…";
  try {
    const address = await blobAddress(await fetchFromHub(url), "application/octet-stream");
    h("a", { href: address, download: name || "file" }).click();
    setTimeout(() => URL.revokeObjectURL(address), KEEP_DOWNLOAD_MS);
  } catch (error) {
    toast(`${name} was not downloaded: ${error.message}`);
  }
  progress.textContent = label;
  downloading.delete(url);
}

export function attachment({ url, name, size: bytes, image, problem }) {
  if (!url) return h("p.file", {}, icon("file"), `${name}: ${problem}`);
  const sizeLabel = h("small", {}, size(bytes));
  const link = h("a.file", { href: url }, icon("file"), h("span", {}, name), sizeLabel);
  link.onclick = (event) => {
    event.preventDefault();
    download(url, name, sizeLabel);
  };
  return image && bytes <= LARGEST_PICTURE_BYTES ? picture(url, name, link) : link;
}
