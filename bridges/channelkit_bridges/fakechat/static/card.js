// Draws a card, which is how the chat shows a prompt: a request for permission, a plan, a question or a public post.
// The user has to see everything that they approve, so no part of the prompt is cut short or collapsed.
//
// An open card has buttons and a text field, for an answer or for the reason for a denial. What the user types there is
// the card's draft. A draft survives a redraw and a reload, and moves to a new card for the same prompt.

import { renderButtonRow } from "./buttons.js";
import { byId, element, icon, isSendKey, timeElement } from "./dom.js";
import { hub } from "./hub.js";
import { renderDetail } from "./literal-text.js";
import { renderMarkdown } from "./markdown.js";

/** The hub adds a button with this label to a question, for chats whose cards have no text field. */
const OTHER_LABEL = "Other…";
/** When a press decides the prompt, the hub answers it with the prompt's outcome, which starts like this. */
const DECIDED_ANSWER = /^(allow sent|deny sent|allowed|denied|answered) by /;
/** When a press toggles one of several options, the hub's answer starts like this. Any other answer is a refusal. */
const TOGGLED_ANSWER = "Picked: ";
/** When words on a review have gone to Claude, the hub's answer starts like this. */
const FEEDBACK_ANSWER = "Your words have gone to Claude.";
/** The text field's label for each kind of prompt. The other kinds ask for a reason for denying. */
const FIELD_LABELS = { review: "Feedback for Claude", question: "Your own answer", plan: "What to change" };
/** How a closed card introduces its draft, for each value of the draft's `fate`. */
const DRAFT_LABELS = { sent: "You wrote", unsent: "Not sent", unsure: "Perhaps not sent" };
const DRAFTS_STORAGE_KEY = "cards";
const MOST_SAVED_DRAFTS = 50;

/**
 * Maps a message's ID to its draft, `{about, text, fate}`. `about` identifies the prompt. `fate` says whether the text
 * went with the decision: it is "unsure" from a press until the hub answers, and otherwise "sent" or "unsent".
 */
const drafts = new Map(JSON.parse(sessionStorage.getItem(DRAFTS_STORAGE_KEY)));
/** Maps a message's ID to its text field. A redraw of the card reuses the field, so that the caret stays in place. */
const textFields = new Map();

/** Returns the card's draft. A new, open card starts with any unsent text from an earlier card for the same prompt. */
function draftOf({ id, prompt }) {
  if (!drafts.has(id)) {
    const about = `${prompt.request_id}@${prompt.session}`;
    const canBeInherited = (draft) => draft.about === about && draft.text && draft.fate !== "sent";
    const earlier = prompt.outcome ? null : [...drafts.values()].findLast(canBeInherited);
    drafts.set(id, { about, text: earlier?.text ?? "", fate: "unsent" });
  }
  return drafts.get(id);
}

function saveDrafts() {
  const withText = [...drafts].filter(([, draft]) => draft.text);
  try {
    sessionStorage.setItem(DRAFTS_STORAGE_KEY, JSON.stringify(withText.slice(-MOST_SAVED_DRAFTS)));
  } catch {
    // Storage is full. The text is still on the card.
  }
}

const describeDraft = ({ text, fate }) => `${DRAFT_LABELS[fate]}: ${text}`;

/** Returns the card for a message that has a `prompt`. The prompt is open until it has an `outcome`. */
export function renderCard(message) {
  const { prompt } = message;
  // The question of an app's command has no session.
  const origin = `${prompt.session && `${prompt.session} · `}${prompt.request_id} · `;
  const subtitle = element("p", {}, origin, timeElement(message.ts));
  return element(
    "div.card",
    { "data-kind": prompt.kind, "data-open": String(!prompt.outcome) },
    element(
      "header",
      {},
      icon(prompt.kind === "question" ? "question" : "shield"),
      element("div", {}, element("h2", {}, prompt.title), subtitle),
    ),
    prompt.started_by && element("p.origin", {}, `Started by ${prompt.started_by}`),
    prompt.description && element("p.description", {}, prompt.description),
    renderInput(prompt),
    // The warning says that the preview may be incomplete. It does not apply when the card has the whole input.
    prompt.warning && !prompt.whole && element("p.warning", {}, prompt.warning),
    prompt.rule && element("p.rule", {}, "“Allow for this session” means: ", element("code.literal", {}, prompt.rule)),
    prompt.note && element("p.warning", {}, prompt.note),
    prompt.outcome ? renderOutcome(message) : renderControls(message),
  );
}

/** Returns what the user is asked about: a question's options, a plan, or the input of a tool call. */
function renderInput({ kind, details, html, input_preview: text }) {
  if (kind === "question") return text && element("p.preview", {}, text);
  if (html) {
    const summary = element("summary", {}, "Show the plan as plain text");
    return [renderMarkdown(html), element("details", {}, summary, renderDetail({ text }))];
  }
  if (details?.length) return details.map(renderDetail);
  return text && renderDetail({ text });
}

/** Returns the foot of a closed card: how the prompt ended, and what became of any text that was typed on it. */
function renderOutcome(message) {
  const draft = draftOf(message);
  textFields.delete(message.id);
  return [
    // Only a plan has a `closing`, which is its outcome in words that suit a plan.
    element("p.outcome", {}, message.prompt.closing ?? message.prompt.outcome),
    draft.text.trim() && element("p.words", { id: `words-${message.id}` }, describeDraft(draft)),
  ];
}

/**
 * Returns the hub's buttons, adapted to a card that has a text field. Each may gain these flags:
 *
 * - `isDefault`: Enter in the text field presses it.
 * - `isToggle`: it picks or unpicks one of several options, and decides nothing.
 * - `needsText`: it does nothing while the text field is empty.
 */
function adaptButtons({ prompt, buttons }) {
  if (prompt.kind === "review" && buttons.length) {
    // The hub takes any press that comes with text as feedback. Enter must never discard a change.
    return [...buttons, { ...buttons.at(-1), label: "Send feedback", style: "default", needsText: true, isDefault: true }];
  }
  if (prompt.kind !== "question") return buttons.map((button) => ({ ...button, isDefault: button.style === "deny" }));
  const other = buttons.findLast((button) => button.label === OTHER_LABEL);
  // A question has a Done button only if it takes several options.
  const done = buttons.find((button) => button.style === "allow");
  const options = buttons
    .filter((button) => button !== other && button !== done)
    .map((button) => ({ ...button, isToggle: Boolean(done) }));
  if (done) return [...options, { ...done, isDefault: true }];
  if (other) return [...options, { ...other, label: "Answer", needsText: true, isDefault: true }];
  return options;
}

function textFieldOf({ id, prompt }, draft) {
  if (!textFields.has(id)) {
    const label = FIELD_LABELS[prompt.kind] ?? "Reason for denying";
    const attributes = { rows: 1, "aria-label": label, placeholder: label, "data-key": "words" };
    textFields.set(id, element("textarea", attributes, draft.text));
  }
  return textFields.get(id);
}

/** Returns the foot of an open card: its text field and its buttons. */
function renderControls(message) {
  const draft = draftOf(message);
  const buttons = adaptButtons(message);
  // When a card has no buttons, the last line of its text says how to answer by typing.
  if (!buttons.length) return element("p.text", {}, message.text.split("\n").at(-1));
  const field = textFieldOf(message, draft);

  function setFate(fate) {
    draft.fate = fate;
    saveDrafts();
    // The card may have closed before the hub answered the press. It then already shows the draft.
    byId(`words-${message.id}`)?.replaceChildren(describeDraft(draft));
  }

  /** Sends a press to the hub, and returns `{text}` with what to show under the buttons. */
  async function sendPress({ data, isToggle, needsText }) {
    if (needsText && !draft.text.trim()) {
      const isReview = message.prompt.kind === "review";
      return { text: isReview ? "Write your feedback first." : "Pick an option, or write your own answer." };
    }
    if (isToggle) {
      const answer = await hub.sendFrame({ type: "tap", data });
      // The redrawn buttons show what is picked, so only a refusal needs a note.
      return answer.text.startsWith(TOGGLED_ANSWER) ? { text: "" } : answer;
    }
    const { text } = draft;
    setFate("unsure");
    const answer = await hub.sendFrame({ type: "tap", data, text });
    const decided = DECIDED_ANSWER.test(answer.text);
    // The review stays open. If the words stayed too, a press of Push would only send them again.
    if (answer.text.startsWith(FEEDBACK_ANSWER) && draft.text === text) draft.text = field.value = "";
    // If the user went on typing after the press, the draft is no longer what was sent.
    setFate(decided && draft.text === text ? "sent" : "unsent");
    return decided ? { text: "Sent." } : answer;
  }

  const row = renderButtonRow(message.id, buttons, sendPress);
  field.oninput = () => {
    draft.text = field.value;
    saveDrafts();
  };
  field.onkeydown = (event) => {
    if (!isSendKey(event)) return;
    event.preventDefault();
    const defaultIndex = buttons.findIndex((button) => button.isDefault);
    if (field.value.trim()) row.querySelectorAll(".tap")[defaultIndex]?.click();
  };
  return [field, row];
}
