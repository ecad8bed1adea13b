// A permission prompt, a plan or a question. Everything in it is literal text, and none of it is cut or folded away.

import { buttonRow } from "./buttons.js";
import { h, icon, time, toast } from "./dom.js";
import { hub } from "./hub.js";

// The core offers this for chats that have no text field on a card.
const OTHER = "Other…";

const typed = new Map();

export function card(message) {
  const { prompt } = message;
  const question = prompt.kind === "question";
  const other = question ? message.buttons.findLast((button) => button.label === OTHER) : null;
  return h(
    "div.card",
    { "data-kind": prompt.kind, "data-open": `${!prompt.outcome}` },
    h(
      "header",
      {},
      icon(question ? "question" : "shield"),
      h("div", {}, h("h2", {}, prompt.title), h("p", {}, `${prompt.session} · ${prompt.request_id} · `, time(message.ts))),
    ),
    prompt.started_by && h("p.origin", {}, `Started by ${prompt.started_by}`),
    prompt.description && h("p.description", {}, prompt.description),
    preview(prompt),
    prompt.warning && !prompt.whole && h("p.warning", {}, prompt.warning),
    prompt.rule && h("p.rule", {}, "Allow for this session means ", h("code.literal", {}, prompt.rule)),
    buttonRow(message.buttons.filter((button) => button !== other)),
    prompt.outcome ? h("p.outcome", {}, prompt.outcome) : ownWords(message, question),
  );
}

function preview({ kind, details, input_preview: text }) {
  if (kind !== "permission") return text && h("p.preview", {}, text);
  if (!details?.length) return text && h("pre.literal", {}, text);
  return details.map((detail) => h("div.detail", {}, detail.label && h("p.label", {}, detail.label), literal(detail)));
}

const CHANGES = { "+": "ins", "-": "del" };

function literal({ text, syntax }) {
  const marked = text.replace(/[^\S\t\n ]|⇥/g, codePoint).replaceAll("\t", "⇥\t");
  if (syntax !== "diff") return h("pre.literal", {}, marked);
  // Neighbouring lines of one kind share an element, so that a long diff stays a few of them.
  const runs = marked.match(/(?:^\+.*\n?)+|(?:^-.*\n?)+|(?:^[^+-].*\n?)+/gm);
  return h("pre.literal.diff", {}, runs.map((run) => h(CHANGES[run[0]] ?? "span", {}, run)));
}

const codePoint = (blank) => `<U+${blank.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}>`;

/** The answer to a question, or the reason for a denial. */
function ownWords({ id, prompt }, question) {
  const label = question ? "Your own answer" : prompt.kind === "plan" ? "What to change" : "Reason for denying";
  const input = h("input", { "aria-label": label, placeholder: label, "data-key": "words", required: "true", maxlength: 4000 });
  input.value = typed.get(id) ?? "";
  input.oninput = () => typed.set(id, input.value);
  async function onsubmit(event) {
    event.preventDefault();
    submit.disabled = true;
    const text = question ? input.value : `no ${prompt.request_id}@${prompt.session} ${input.value}`;
    await hub.ask({ text, replyTo: id }).catch((error) => toast(error.message));
    submit.disabled = false;
  }
  const submit = h("button.button", {}, question ? "Answer" : "Send");
  const form = h("form.inline-form", { onsubmit }, input, submit);
  if (question) return form;
  const summary = h("summary", {}, prompt.kind === "plan" ? "Ask for changes" : "Deny with a reason");
  return h("details", { open: input.value && "true", ontoggle: (event) => event.target.open && input.focus() }, summary, form);
}
