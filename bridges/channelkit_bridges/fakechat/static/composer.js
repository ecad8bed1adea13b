// The text field, with its attachments and what it quotes or edits.

import { byId, composes, h, icon, iconButton, sends, size, toast } from "./dom.js";
import { hub } from "./hub.js";
import { onTakeBack, queue } from "./outbox.js";
import { toEnd } from "./scrolling.js";

const DRAFT = "draft";
const field = byId("text");
const onTouchScreen = matchMedia("(pointer: coarse)");
let files = [];
/** Empty, `{replyTo, quote}`, or `{edits, quote, draft}` with the text that the edit has put aside. */
let context = {};

export const composer = {
  replyTo(id, quote) {
    leaveContext();
    enter({ replyTo: id, quote });
  },
  edit(id, text) {
    leaveContext();
    const draft = field.value;
    field.value = text;
    enter({ edits: id, quote: text, draft });
  },
};

function enter(next) {
  context = { ...next, quote: next.quote?.slice(0, 200) };
  changed();
  field.focus();
}

function leaveContext() {
  if (context.edits) field.value = context.draft;
  context = {};
  changed();
}

function changed() {
  byId("context").hidden = !context.replyTo && !context.edits;
  byId("context-label").textContent = context.edits ? "Editing" : "Replying to";
  byId("context-text").textContent = context.quote ?? "";
  byId("send").disabled = !field.value.trim() && !files.length;
  field.style.height = "auto";
  if (field.value) field.style.height = `${field.scrollHeight}px`;
  try {
    sessionStorage.setItem(DRAFT, JSON.stringify({ text: field.value, context }));
  } catch {
    // Storage is full. The text is still in the field.
  }
}

function attach(added) {
  const limits = hub.about?.limits ?? {};
  for (const file of added) {
    const total = files.reduce((sum, each) => sum + each.size, file.size);
    if (total > limits.fileBytes) toast(`${file.name} is too large: a message's files may have ${size(limits.fileBytes)} in all.`);
    else if (files.length >= limits.files) toast(`A message may have ${limits.files} files.`);
    else files.push(file);
  }
  showFiles();
}

function showFiles() {
  for (const old of byId("attached").querySelectorAll("img")) URL.revokeObjectURL(old.src);
  byId("attached").replaceChildren(...files.map(chip));
  changed();
}

function chip(file) {
  const remove = () => {
    files = files.filter((each) => each !== file);
    showFiles();
    field.focus();
  };
  const picture = /^image\/(png|jpeg|gif|webp)$/.test(file.type) && h("img", { src: URL.createObjectURL(file), alt: "" });
  return h("li", {}, picture || icon("file"), h("span", {}, file.name), iconButton("close", `Remove ${file.name}`, remove));
}

async function submit() {
  const text = field.value;
  if (text.length > hub.about?.limits.text) return toast("That text is too long. Attach it as a file.");
  if (context.edits && files.length) return toast("An edit cannot have files. Remove them, or cancel the edit and send them.");
  if (context.edits) return hub.ask({ type: "edit", id: context.edits, text }).then(leaveContext, (error) => toast(error.message));
  if (!text.trim() && !files.length) return;
  queue({ text, files, ...context });
  [field.value, files, context] = ["", [], {}];
  showFiles();
  toEnd();
}

onTakeBack((item) => {
  leaveContext();
  field.value = [field.value, item.text].filter(Boolean).join("\n");
  attach(item.files);
  enter({ replyTo: item.replyTo, quote: item.quote });
});

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  submit();
  field.focus();
};
field.oninput = changed;
field.onkeydown = (event) => {
  if (event.key === "Escape" && !composes(event)) leaveContext();
  if (sends(event)) {
    event.preventDefault();
    submit();
  }
};
field.onpaste = (event) => {
  const { files: pasted, types } = event.clipboardData;
  // A spreadsheet copies its cells both as text and as a picture.
  if (!pasted.length || (types.includes("text/plain") && types.includes("text/html"))) return;
  event.preventDefault();
  attach(pasted);
};
byId("context-cancel").onclick = () => {
  leaveContext();
  field.focus();
};
byId("attach").onclick = () => byId("picker").click();
byId("picker").onchange = ({ target }) => {
  attach(target.files);
  target.value = "";
};
for (const type of ["dragover", "drop"]) {
  byId("chat").addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    if (type === "drop") attach(event.dataTransfer.files);
  });
}

({ text: field.value, context } = JSON.parse(sessionStorage.getItem(DRAFT)) ?? { text: "", context });
changed();
if (!onTouchScreen.matches) field.focus();
