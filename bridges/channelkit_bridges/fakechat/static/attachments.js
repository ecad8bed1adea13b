// Shows a file of a message or an event, either as a picture or as a link that downloads it.
//
// The hub serves files only to requests with an Authorization header, which a plain link or <img> cannot send. So this
// module fetches each file into a blob. A blob's URL has the page's origin and none of the hub's security headers, so
// every blob must be given a type that cannot run script.

import { element, formatBytes, icon, showToast } from "./dom.js";
import { fetchFromHub } from "./hub.js";

const PICTURE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
/** A larger picture is offered as a download. */
const LARGEST_PICTURE_BYTES = 10 * 2 ** 20;
/** The browser needs a download's blob until it has saved it, and it may first wait for the user to pick a folder. */
const KEEP_DOWNLOAD_MS = 5 * 60 * 1000;

/**
 * Maps a picture's URL on the hub to a promise of its blob's URL. A message is redrawn at every edit and reaction,
 * and this saves fetching its pictures again.
 */
const pictureCache = new Map();
/** The URLs of the files that are being downloaded now. */
const activeDownloads = new Set();

/** Returns the URL of a blob that holds the response's body and has the given type, whatever the response says. */
async function toBlobUrl(response, type) {
  const blob = await response.blob();
  return URL.createObjectURL(blob.slice(0, blob.size, type));
}

/** Returns the URL of a blob that holds the picture. Throws if the file is too large or of another type. */
async function fetchPicture(url) {
  const response = await fetchFromHub(url);
  const type = response.headers.get("Content-Type");
  // The size is checked again here, because another bridge's event may not state its file's size.
  if (!PICTURE_TYPES.includes(type) || Number(response.headers.get("Content-Length")) > LARGEST_PICTURE_BYTES) {
    await response.body.cancel();
    throw new Error("The file cannot be shown as a picture.");
  }
  return toBlobUrl(response, type);
}

/** Returns a picture that opens in a new tab. If it cannot be fetched or decoded, `fallback` takes its place. */
function renderPicture(url, name, fallback) {
  const image = element("img", { alt: name, onerror: () => link.replaceWith(fallback) });
  const link = element("a.picture", { target: "_blank" }, image);
  if (!pictureCache.has(url)) pictureCache.set(url, fetchPicture(url));
  pictureCache.get(url).then(
    (blobUrl) => {
      image.src = blobUrl;
      link.href = blobUrl;
    },
    () => {
      pictureCache.delete(url);
      link.replaceWith(fallback);
    },
  );
  return link;
}

/** Fetches the file and has the browser save it. Meanwhile, `sizeLabel` says that it is downloading. */
async function download(url, name, sizeLabel) {
  if (activeDownloads.has(url)) return;
  activeDownloads.add(url);
  const sizeText = sizeLabel.textContent;
  sizeLabel.textContent = "Downloading…";
  try {
    const blobUrl = await toBlobUrl(await fetchFromHub(url), "application/octet-stream");
    element("a", { href: blobUrl, download: name || "file" }).click();
    setTimeout(() => URL.revokeObjectURL(blobUrl), KEEP_DOWNLOAD_MS);
  } catch (error) {
    showToast(`${name} was not downloaded: ${error.message}`);
  }
  sizeLabel.textContent = sizeText;
  activeDownloads.delete(url);
}

/** Returns the element for one file. A file that the hub cannot serve has no `url`, and `problem` says why. */
export function renderAttachment({ url, name, size, image: isPicture, problem }) {
  if (!url) return element("p.file", {}, icon("file"), `${name}: ${problem}`);
  const sizeLabel = element("small", {}, formatBytes(size));
  const link = element("a.file", { href: url }, icon("file"), element("span", {}, name), sizeLabel);
  link.onclick = (event) => {
    event.preventDefault();
    download(url, name, sizeLabel);
  };
  return isPicture && size <= LARGEST_PICTURE_BYTES ? renderPicture(url, name, link) : link;
}
