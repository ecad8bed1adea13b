// How one message looks.

import { attachment } from "./attachments.js";
import { buttonRow } from "./buttons.js";
import { card } from "./card.js";
import { formatted } from "./content.js";
import { h, iconButton, sanitized, time, toast } from "./dom.js";
import { hub } from "./hub.js";

const LIKE = "👍";

export function summaryOf({ prompt, html, text, file }) {
  return prompt?.title ?? (html ? sanitized(html).textContent : text || file?.name || "");
}

/** `actions` has `reply`, `edit` and `reveal`. The log fills in the `.delivery` element. */
export function contentOf(message, actions) {
  if (message.prompt) return [card(message)];
  if (message.kind === "notice" || message.kind === "progress") {
    return [h("p.text", {}, message.text), buttonRow(message.id, message.buttons)];
  }
  const own = message.from === "user";
  const reactions = [...message.reactions.values()].filter((each) => !each.removed);
  return [
    h(
      "div.bubble",
      {},
      message.replyTo &&
        h("button.quote", { onclick: () => actions.reveal(message.replyTo) }, message.quoteWords || message.quote || "An earlier message"),
      message.html ? formatted(message.html) : message.text && h("p.text", { dir: "auto" }, message.text),
      (message.files ?? []).map(attachment),
    ),
    buttonRow(message.id, message.buttons ?? []),
    h(
      "footer",
      {},
      reactions.map(({ emoji, from }) => h("span.reaction", { title: from === "user" ? "From you" : "From Claude" }, emoji)),
      time(message.ts),
      message.edited && h("span", {}, "edited"),
      own && h("span.delivery"),
      h(
        "span.actions",
        {},
        iconButton("reply", "Reply", () => actions.reply(message)),
        own ? message.eventId && iconButton("edit", "Edit", () => actions.edit(message)) : likeButton(message.id, reactions),
      ),
    ),
  ];
}

function likeButton(id, reactions) {
  let liked = reactions.some(({ from, emoji }) => from === "user" && emoji === LIKE);
  // At once, so that a second tap undoes the first even before the hub has answered.
  const toggle = () => button.setAttribute("aria-pressed", (liked = !liked));
  const button = iconButton("like", "Like", () => {
    toggle();
    hub.ask({ type: "reaction", id, emoji: LIKE, remove: !liked }).catch((error) => {
      toggle();
      toast(error.message);
    });
  });
  button.setAttribute("aria-pressed", liked);
  return button;
}
