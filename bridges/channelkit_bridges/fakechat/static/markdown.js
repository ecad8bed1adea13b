// Shows Claude's Markdown, in the chat, on a plan's card and in an event's dialog.
// The hub has already turned it into sanitized HTML. This module adds scrolling for wide blocks, and Copy buttons.

import { element, parseHubHtml, showToast } from "./dom.js";
import { linkUrls, rewriteText } from "./prose.js";

const SHOW_COPIED_MS = 2000;

/** Returns an element for an `html` field that came from the hub. */
export function renderMarkdown(html) {
  const node = parseHubHtml(html);
  node.dir = "auto";
  for (const link of node.querySelectorAll("a[href]")) link.title = link.href;
  // For a screen reader, every heading in the text ranks below the page's own title, whatever its level.
  for (const heading of node.querySelectorAll("h1, h2, h3, h4, h5, h6")) heading.setAttribute("aria-level", 2);
  for (const block of node.querySelectorAll("pre, table")) {
    const isCode = block.tagName === "PRE";
    const wrapper = element(isCode ? "div.code" : "div.table");
    block.replaceWith(wrapper);
    wrapper.append(block);
    // The element that scrolls sideways must be able to take the focus, or the keyboard could not scroll it.
    const scrollable = isCode ? block : wrapper;
    scrollable.tabIndex = 0;
    if (isCode) wrapper.append(element("button.copy", { onclick: (event) => copyCode(block, event.target) }, "Copy"));
  }
  return node;
}

/** Works like `renderMarkdown`, and also turns bare URLs into links. A plan's card must have no links. */
export const renderReply = (html) => rewriteText(renderMarkdown(html), linkUrls);

async function copyCode(block, button) {
  try {
    // The final newline is removed, because a terminal would run the command as soon as it was pasted.
    await navigator.clipboard.writeText(block.textContent.replace(/\n$/, ""));
  } catch {
    // Browsers offer no clipboard over plain HTTP, except on loopback.
    getSelection().selectAllChildren(block);
    showToast("This browser does not let the page copy. The code is selected, so that you can copy it yourself.");
    return;
  }
  button.textContent = "Copied";
  setTimeout(() => {
    button.textContent = "Copy";
  }, SHOW_COPIED_MS);
}
