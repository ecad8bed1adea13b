// The chat's search field. The hub searches the whole conversation, and choosing a result scrolls the chat to it.

import { toQuery, TYPING_PAUSE_MS } from "./address.js";
import { goToMessage } from "./conversation.js";
import { byId, count, element, setChildren, setText, timeElement } from "./dom.js";
import { requestJson } from "./hub.js";
import { authorName } from "./message.js";

const toggle = byId("chat-search-toggle");
const field = byId("chat-search-text");
let typingTimer;
let latestSearch = null;

function setOpen(isOpen) {
  byId("chat-search").hidden = !isOpen;
  toggle.setAttribute("aria-expanded", isOpen);
  (isOpen ? field : toggle).focus();
}

function renderResult({ id, from, kind, ts, text }) {
  function onclick() {
    setOpen(false);
    goToMessage(id);
  }
  const heading = element(
    "span.line",
    {},
    element("b", {}, authorName(from, kind)),
    element("span.who", {}, timeElement(ts)),
  );
  return element(
    "li",
    {},
    element("button.row", { type: "button", onclick }, heading, element("span.content", {}, text)),
  );
}

function describeResults({ messages, more, error }) {
  if (error) return error.message;
  if (more) return `These are the newest ${messages.length}. Add a word to find older ones.`;
  return messages.length ? count(messages.length, "message", "messages") : "Nothing matches.";
}

async function search() {
  clearTimeout(typingTimer);
  latestSearch?.abort();
  const thisSearch = new AbortController();
  latestSearch = thisSearch;
  const q = field.value.trim();
  const found = q && (await requestJson(`/messages?${toQuery({ q })}`, thisSearch).catch((error) => ({ error })));
  if (thisSearch !== latestSearch) return;
  setChildren(byId("chat-search-results"), found.messages?.map(renderResult));
  setText(byId("chat-search-status"), found && describeResults(found));
}

toggle.onclick = () => setOpen(byId("chat-search").hidden);
field.oninput = () => {
  clearTimeout(typingTimer);
  typingTimer = setTimeout(search, TYPING_PAUSE_MS);
};
byId("chat-search").onsubmit = (event) => {
  event.preventDefault();
  search();
};
byId("chat-search").onkeydown = ({ key }) => {
  if (key === "Escape") setOpen(false);
};
