// Rendered Markdown, wherever it is shown.

import { h, sanitized, toast } from "./dom.js";

export function formatted(html) {
  const node = sanitized(html);
  node.dir = "auto";
  for (const link of node.querySelectorAll("a[href]")) link.title = link.href;
  // Whatever the text calls its headings, they come under the page's own.
  for (const heading of node.querySelectorAll("h1, h2, h3, h4, h5, h6")) heading.setAttribute("aria-level", 2);
  for (const block of node.querySelectorAll("pre, table")) {
    const frame = h(block.tagName === "PRE" ? "div.code" : "div.table");
    block.replaceWith(frame);
    frame.append(block);
    (block.tagName === "PRE" ? block : frame).tabIndex = 0; // So that the keyboard can scroll it.
    if (block.tagName === "PRE") frame.append(h("button.copy", { onclick: (event) => copy(block, event.target) }, "Copy"));
  }
  return node;
}

async function copy(block, button) {
  try {
    // A final newline would run the command as soon as it is pasted.
    await navigator.clipboard.writeText(block.textContent.replace(/\n$/, ""));
  } catch {
    // There is no clipboard over plain HTTP, except on loopback.
    getSelection().selectAllChildren(block);
    return toast("This browser does not let the page copy. The code is selected.");
  }
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 2000);
}
