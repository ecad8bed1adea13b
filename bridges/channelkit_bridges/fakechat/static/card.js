// Draws a card, which is how the chat shows a prompt: a request for permission, a plan, a question or a public post.
// The user has to see everything that they approve, so no part of the prompt is cut short or collapsed.
//
// An open card has buttons and a text field, for an answer or for the reason for a denial. card-drafts.js keeps what
// the user types there.

import { renderButtonRow } from "./buttons.js";
import { draftOf, fieldInUse, fieldOf, renderWords, updateDraft } from "./card-drafts.js";
import { nameOf } from "./conversations.js";
import { element, icon, isSendKey, timeElement } from "./dom.js";
import { hub } from "./hub.js";
import { renderDetail } from "./literal-text.js";
import { renderMarkdown } from "./markdown.js";
import { renderReview } from "./review.js";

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
/** If the user is typing when a card closes, its text field stays this long, since a new card may take it over. */
const FIELD_STAYS_MS = 10000;

/** Returns the card for a message that has a `prompt`, for the named view. It is open until it has an `outcome`. */
export function renderCard(message, view) {
  const { prompt, conversation } = message;
  // The question of an app's command has no session.
  const session = conversation ? nameOf(conversation) : prompt.session;
  const origin = `${session && `${session} · `}${prompt.request_id} · `;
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
    prompt.kind === "review" ? renderReview(prompt) : [renderInput(prompt), renderWarning(prompt)],
    prompt.rule && element("p.rule", {}, "“Allow for this session” means: ", element("code.literal", {}, prompt.rule)),
    prompt.note && element("p.warning", {}, prompt.note),
    prompt.outcome ? renderOutcome(message, view) : renderControls(message, view),
  );
}

/** The warning says that the preview may be incomplete. It does not apply when the card has the whole input. */
const renderWarning = ({ warning, whole }) => warning && !whole && element("p.warning", {}, warning);

/** Returns what the user is asked about: a question's options, a plan, or the input of a tool call. */
function renderInput({ kind, details, html, input_preview: text }) {
  if (kind === "question") return text && element("p.preview", {}, text);
  if (html) {
    const summary = element("summary", {}, "Show the plan as plain text");
    return [renderMarkdown(html), element("details", {}, summary, renderDetail({ text }))];
  }
  if (details?.length) return details.map((detail) => renderDetail(detail));
  return text && renderDetail({ text });
}

/** Returns the foot of a closed card: how the prompt ended, and what became of any text that was typed on it. */
function renderOutcome(message, view) {
  const draft = draftOf(message);
  const field = draft && fieldInUse(draft, view);
  // Only a plan has a `closing`, which is its outcome in words that suit a plan.
  const outcome = element("p.outcome", {}, message.prompt.closing ?? message.prompt.outcome);
  if (field) {
    field.onkeydown = (event) => {
      if (isSendKey(event)) event.preventDefault();
    };
    setTimeout(() => field.closest(".card")?.dataset.open === "false" && field.remove(), FIELD_STAYS_MS);
  }
  return [outcome, field, draft && (field || draft.text.trim()) && renderWords(draft)];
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
    // The hub takes any press that comes with text as feedback. With no text, it refuses this action.
    const data = buttons.at(-1).data.replace(/\w+$/, "feedback");
    return [...buttons, { data, label: "Send feedback", style: "default", needsText: true, isDefault: true }];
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

/** Returns the foot of an open card: its text field and its buttons. */
function renderControls(message, view) {
  const draft = draftOf(message);
  // A newer card stands for this prompt, and the edit that closes this one is on its way.
  if (!draft) return null;
  const buttons = adaptButtons(message);
  // When a card has no buttons, the last line of its text says how to answer by typing.
  if (!buttons.length) return element("p.text", {}, message.text.split("\n").at(-1));
  const field = fieldOf(draft, view, FIELD_LABELS[message.prompt.kind] ?? "Reason for denying");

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
    updateDraft(draft, { fate: "unsure" });
    const answer = await hub.sendFrame({ type: "tap", data, text });
    const decided = DECIDED_ANSWER.test(answer.text);
    // The review stays open. If the words stayed too, a press of Push would only send them again.
    if (answer.text.startsWith(FEEDBACK_ANSWER) && draft.text === text) updateDraft(draft, { text: "" });
    // If the user went on typing after the press, the draft is no longer what was sent.
    updateDraft(draft, { fate: decided && draft.text === text ? "sent" : "unsent" });
    return decided ? { text: "Sent." } : answer;
  }

  const row = renderButtonRow(message.id, buttons, sendPress);
  field.onkeydown = (event) => {
    if (!isSendKey(event)) return;
    event.preventDefault();
    const defaultIndex = buttons.findIndex((button) => button.isDefault);
    if (field.value.trim()) row.querySelectorAll(".tap")[defaultIndex]?.click();
  };
  return [field, row];
}
