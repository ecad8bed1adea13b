// A permission prompt, a plan, a question or a public post. None of it is cut or folded away.

import { buttonRow } from "./buttons.js";
import { formatted } from "./content.js";
import { byId, h, icon, sends, time } from "./dom.js";
import { draftOf, saveDrafts } from "./drafts.js";
import { hub } from "./hub.js";
import { detail } from "./literal.js";

// The core offers this for chats that have no text field on a card.
const OTHER = "Other…";
// A press that decides is answered with the card's outcome. Any other answer is a tick or a refusal.
const DECIDED = /^(allow sent|deny sent|allowed|denied|answered) by /;
const TICKED = "Picked: ";
const FATES = { sent: "You wrote", unsent: "Not sent", unsure: "Perhaps not sent" };
const FIELD_LABELS = { question: "Your own answer", plan: "What to change" };

/** By message ID. A tick redraws the card, and must not move the caret. */
const fields = new Map();

export function card(message) {
  const { prompt } = message;
  return h(
    "div.card",
    { "data-kind": prompt.kind, "data-open": `${!prompt.outcome}` },
    h(
      "header",
      {},
      icon(prompt.kind === "question" ? "question" : "shield"),
      h("div", {}, h("h2", {}, prompt.title), h("p", {}, `${prompt.session} · ${prompt.request_id} · `, time(message.ts))),
    ),
    prompt.started_by && h("p.origin", {}, `Started by ${prompt.started_by}`),
    prompt.description && h("p.description", {}, prompt.description),
    preview(prompt),
    prompt.warning && !prompt.whole && h("p.warning", {}, prompt.warning),
    prompt.rule && h("p.rule", {}, "Allow for this session means ", h("code.literal", {}, prompt.rule)),
    prompt.outcome ? closing(message) : controls(message),
  );
}

function preview({ kind, details, html, input_preview: text }) {
  if (kind === "question") return text && h("p.preview", {}, text);
  if (html) return [formatted(html), h("details", {}, h("summary", {}, "As written"), detail({ text }))];
  return details?.length ? details.map(detail) : text && detail({ text });
}

const wordsOf = ({ text, fate }) => `${FATES[fate]}: ${text}`;

function closing(message) {
  const draft = draftOf(message);
  fields.delete(message.id);
  return [
    h("p.outcome", {}, message.prompt.closing ?? message.prompt.outcome),
    draft.text.trim() && h("p.words", { id: `words-${message.id}` }, wordsOf(draft)),
  ];
}

/** The buttons as the page shows them. Enter in the text field presses the `main` one. */
function buttonsOf({ prompt, buttons }) {
  if (prompt.kind !== "question") return buttons.map((each) => ({ ...each, main: each.style === "deny" }));
  const other = buttons.findLast((each) => each.label === OTHER);
  const done = buttons.find((each) => each.style === "allow");
  const options = buttons.filter((each) => each !== other && each !== done).map((each) => ({ ...each, ticks: Boolean(done) }));
  const last = done ?? (other && { ...other, label: "Answer", needsWords: true });
  return last ? [...options, { ...last, main: true }] : options;
}

function controls(message) {
  const [{ id, prompt }, draft, buttons] = [message, draftOf(message), buttonsOf(message)];
  if (!buttons.length) return h("p.text", {}, message.text.split("\n").at(-1));
  const label = FIELD_LABELS[prompt.kind] ?? "Reason for denying";
  if (!fields.has(id)) fields.set(id, h("textarea", { rows: 1, "aria-label": label, placeholder: label, "data-key": "words" }, draft.text));
  const field = fields.get(id);

  async function send({ data, ticks, needsWords }) {
    if (needsWords && !draft.text.trim()) return { text: "Pick an option, or write your own answer." };
    const { text } = draft;
    if (ticks) return hub.ask({ type: "tap", data }).then((answer) => (answer.text.startsWith(TICKED) ? { text: "" } : answer));
    setFate("unsure");
    const answer = await hub.ask({ type: "tap", data, text });
    const decided = DECIDED.test(answer.text);
    setFate(decided && draft.text === text ? "sent" : "unsent");
    return decided ? { text: "Sent." } : answer;
  }
  function setFate(fate) {
    draft.fate = fate;
    saveDrafts();
    byId(`words-${id}`)?.replaceChildren(wordsOf(draft)); // The card may have closed before the hub's answer came.
  }
  const row = buttonRow(id, buttons, send);
  field.oninput = () => {
    draft.text = field.value;
    saveDrafts();
  };
  field.onkeydown = (event) => {
    if (!sends(event)) return;
    event.preventDefault();
    if (field.value.trim()) row.querySelectorAll(".tap")[buttons.findIndex((each) => each.main)]?.click();
  };
  return [field, row];
}
