// The form at the foot of the chat, where the user writes a message, attaches files, or edits an earlier message.
// A new message goes to outbox.js, which sends it when it can. An edit goes straight to the hub.
// The text that is being written is kept in sessionStorage, so that it survives a reload. Attached files are not.

import { onAddressChange, toFragment } from "./address.js";
import { chosenId, conversationWithId, nameOf } from "./conversations.js";
import { byId, element, formatBytes, icon, iconButton, isComposing, isSendKey, setText, showToast } from "./dom.js";
import { hub } from "./hub.js";
import { asksForATask, reopenNewTask } from "./new-task.js";
import { onEditUnsent, queueMessage } from "./outbox.js";
import { scrollToEnd } from "./scrolling.js";

const DRAFT_STORAGE_KEY = "draft";
const LONGEST_QUOTE = 200;

const field = byId("text");
let files = [];
/**
 * The earlier message that the text refers to. The bar above the field shows its `quote`. There are three forms:
 *
 * - `{}` for an ordinary message.
 * - `{replyTo, quote}` for a reply to the message whose ID is `replyTo`.
 * - `{edits, quote, draft}` for an edit of the message whose ID is `edits`. `draft` is what the field held before.
 *
 * The last two also have that message's `conversation`, if it is known, since the text will go there too.
 */
let context = {};

export function startReply(messageId, quote, conversation) {
  clearContext();
  setContext({ replyTo: messageId, quote, conversation });
}

/** Puts the message's text in the field. What the field held comes back when the edit is sent or cancelled. */
export function startEdit(messageId, text, conversation) {
  clearContext();
  const draft = field.value;
  field.value = text;
  setContext({ edits: messageId, quote: text, draft, conversation });
}

function setContext(next) {
  context = { ...next, quote: next.quote?.slice(0, LONGEST_QUOTE) };
  refreshAndSave();
  field.focus();
}

function clearContext() {
  if (context.edits) field.value = context.draft;
  context = {};
  refreshAndSave();
}

/**
 * Returns the ID of the conversation that a new message names. Only an approver may choose one. Until the first status,
 * the page does not know whether the user is one, and leaves that to the hub.
 */
const addressee = () => (hub.chat.approves || !hub.status ? chosenId() : "");

/** Says where the text will go, above the field. */
function showDestination() {
  let conversation = addressee() ? conversationWithId(addressee()) : hub.chat.conversation;
  let unknown = addressee() || "the next session that listens";
  if (context.replyTo || context.edits) {
    conversation = context.conversation;
    unknown = "wherever that message belongs";
  }
  const isOpen = !addressee() || conversation?.task || hub.chat.conversations.some(({ id }) => id === addressee());
  const warning = isOpen || context.replyTo || context.edits ? "" : ", which has closed";
  setText(byId("destination"), hub.status ? `To ${conversation ? nameOf(conversation) : unknown}${warning}` : "");
}

/** Updates the bar above the field, the Send button and the field's height, and saves the text for a reload. */
function refreshAndSave() {
  byId("context").hidden = !context.replyTo && !context.edits;
  byId("context-label").textContent = context.edits ? "Editing" : "Replying to";
  byId("context-text").textContent = context.quote ?? "";
  showDestination();
  byId("send").disabled = !field.value.trim() && !files.length;
  field.style.height = "auto";
  if (field.value) field.style.height = `${field.scrollHeight}px`;
  try {
    sessionStorage.setItem(DRAFT_STORAGE_KEY, JSON.stringify({ text: field.value, context }));
  } catch {
    // Storage is full. The text is still in the field.
  }
}

/** Attaches the files that fit the hub's limits. Until the page has reached the hub it knows none, and takes all. */
function attach(newFiles) {
  const limits = hub.about?.limits ?? {};
  for (const file of newFiles) {
    const totalBytes = files.reduce((sum, attached) => sum + attached.size, file.size);
    if (totalBytes > limits.fileBytes) {
      showToast(`${file.name} is too large. A message's files may total ${formatBytes(limits.fileBytes)} at most.`);
    } else if (files.length >= limits.files) {
      showToast(`A message may have at most ${limits.files} files. Send the rest in another message.`);
    } else {
      files.push(file);
    }
  }
  showFiles();
}

function showFiles() {
  for (const thumbnail of byId("attached").querySelectorAll("img")) URL.revokeObjectURL(thumbnail.src);
  byId("attached").replaceChildren(...files.map(renderAttachedFile));
  refreshAndSave();
}

function renderAttachedFile(file) {
  function remove() {
    files = files.filter((attached) => attached !== file);
    showFiles();
    field.focus();
  }
  const isPicture = /^image\/(png|jpeg|gif|webp)$/.test(file.type);
  return element(
    "li",
    {},
    isPicture ? element("img", { src: URL.createObjectURL(file), alt: "" }) : icon("file"),
    element("span", {}, file.name),
    iconButton("close", `Remove ${file.name}`, remove),
  );
}

function submit() {
  const text = field.value;
  if (text.length > hub.about?.limits.text) {
    showToast("That text is too long. Attach it as a file.");
  } else if (context.edits && files.length) {
    showToast("An edit cannot have files. Remove them, or cancel the edit and send them.");
  } else if (context.edits) {
    hub.sendFrame({ type: "edit", id: context.edits, text }).then(clearContext, (error) => showToast(error.message));
  } else if (text.trim() || files.length) {
    queueMessage({ text, files, to: addressee(), replyTo: context.replyTo, quote: context.quote });
    field.value = "";
    files = [];
    context = {};
    showFiles();
    scrollToEnd();
  }
}

// When the user chooses Edit on a message that has not been sent, it comes back here, below any text in the field.
onEditUnsent((message) => {
  if (asksForATask(message)) return reopenNewTask(message);
  clearContext();
  field.value = [field.value, message.text].filter(Boolean).join("\n");
  attach(message.files);
  // The chat goes to the conversation that the message was for, so that it is not sent to another by mistake.
  if (message.to) location.hash = toFragment({ view: "chat", in: message.to });
  setContext({ replyTo: message.replyTo, quote: message.quote });
});

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  submit();
  field.focus();
};
field.oninput = refreshAndSave;
field.onkeydown = (event) => {
  if (event.key === "Escape" && !isComposing(event)) clearContext();
  if (isSendKey(event)) {
    event.preventDefault();
    submit();
  }
};
field.onpaste = (event) => {
  const { files: pastedFiles, types } = event.clipboardData;
  // A spreadsheet copies its cells both as text and as a picture, and the user wants the text.
  const isAlsoText = types.includes("text/plain") && types.includes("text/html");
  if (!pastedFiles.length || isAlsoText) return;
  event.preventDefault();
  attach(pastedFiles);
};
byId("context-cancel").onclick = () => {
  clearContext();
  field.focus();
};
byId("attach").onclick = () => byId("picker").click();
byId("picker").onchange = ({ target }) => {
  attach(target.files);
  // Without this, picking the same file again would not count as a change.
  target.value = "";
};
for (const type of ["dragover", "drop"]) {
  byId("chat").addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    if (type === "drop") attach(event.dataTransfer.files);
  });
}

const saved = JSON.parse(sessionStorage.getItem(DRAFT_STORAGE_KEY)) ?? { text: "", context: {} };
field.value = saved.text;
context = saved.context;
refreshAndSave();
for (const type of ["chat", "status"]) hub.on(type, showDestination);
onAddressChange(showDestination);
