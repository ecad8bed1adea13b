// Draws the inside of one chat message: its text, quote, files, buttons and reactions.
// conversation.js calls it with the message's `msg` frame, merged with its latest edit and its reactions.

import { renderAttachment } from "./attachments.js";
import { renderButtonRow } from "./buttons.js";
import { renderCard } from "./card.js";
import { nameOf } from "./conversations.js";
import { element, iconButton, parseHubHtml, showToast, timeElement } from "./dom.js";
import { hub } from "./hub.js";
import { renderReply } from "./markdown.js";
import { linkUrls, localTimes, renderNotice, rewriteText } from "./prose.js";

const LIKE = "👍";

export function authorName(from, kind) {
  if (from === "user") return "You";
  return kind === "notice" ? "channelkit" : "Claude";
}

/** Returns words that stand for the message in a quote or a notification, without markup. */
export function plainTextOf({ prompt, html, text, file }) {
  if (prompt) return prompt.title;
  if (html) return parseHubHtml(html).textContent;
  return text || file?.name || "";
}

/**
 * Returns the children of the message's element. Its buttons call `actions.reply(message)`, `actions.edit(message)` and
 * `actions.goTo(messageId)`. The user's own messages have empty `.sent-to` and `.delivery` elements, which the caller
 * fills.
 */
export function renderMessage(message, actions) {
  if (message.prompt) return [renderCard(message, "chat")];
  const sender = message.conversation && element("p.sent-from", {}, nameOf(message.conversation));
  // The card of an incident is the only notice with formatting. It can hold Claude's answer, so it is drawn as a reply.
  if ((message.kind === "notice" && !message.html) || message.kind === "progress") {
    const text = renderNotice(withoutLabel(message.text, message), message.editedTs);
    return [sender, element("p.text", {}, text), renderButtonRow(message.id, message.buttons)];
  }
  return [
    sender,
    element(
      "div.bubble",
      {},
      message.replyTo && renderQuote(message, actions),
      renderText(message),
      (message.files ?? []).map(renderAttachment),
    ),
    renderButtonRow(message.id, message.buttons ?? []),
    renderFooter(message, actions),
  ];
}

/** Returns a button that quotes the message to which this one replies. `quoteWords` is `quote` without its markup. */
function renderQuote({ replyTo, quote, quoteWords }, actions) {
  return element("button.quote", { onclick: () => actions.goTo(replyTo) }, quoteWords || quote || "An earlier message");
}

/** The hub starts a message with "[name] " if several sessions write to a chat. The page names the session itself. */
function withoutLabel(text, { conversation }) {
  const label = conversation && `[${conversation.name}]`;
  return label && text.startsWith(label) ? text.slice(label.length).trimStart() : text;
}

function renderText(message) {
  const { html, kind, editedTs } = message;
  if (!html) {
    const text = withoutLabel(message.text, message);
    return text && element("p.text", { dir: "auto" }, linkUrls(text));
  }
  const node = renderReply(html);
  const firstText = document.createTreeWalker(node, NodeFilter.SHOW_TEXT).nextNode();
  if (firstText) firstText.data = withoutLabel(firstText.data, message);
  if (node.firstElementChild?.matches("p") && !node.firstElementChild.textContent) node.firstElementChild.remove();
  return kind === "notice" ? rewriteText(node, (text) => localTimes(text, editedTs)) : node;
}

function renderFooter(message, actions) {
  const isOwn = message.from === "user";
  const reactions = [...message.reactions.values()].filter((reaction) => !reaction.removed);
  return element(
    "footer",
    {},
    reactions.map(renderReaction),
    timeElement(message.ts),
    message.edited && element("span", {}, "edited"),
    isOwn && [element("span.sent-to"), element("span.delivery")],
    element(
      "span.actions",
      {},
      iconButton("reply", "Reply", () => actions.reply(message)),
      // A command or a typed answer to a prompt has no `eventId`, and cannot be edited.
      isOwn && message.eventId && iconButton("edit", "Edit", () => actions.edit(message)),
      !isOwn && renderLikeButton(message.id, reactions),
    ),
  );
}

function renderReaction({ emoji, from }) {
  return element("span.reaction", { title: from === "user" ? "From you" : "From Claude" }, emoji);
}

function renderLikeButton(messageId, reactions) {
  let liked = reactions.some(({ from, emoji }) => from === "user" && emoji === LIKE);

  function toggle() {
    liked = !liked;
    button.setAttribute("aria-pressed", liked);
  }

  const button = iconButton("like", "Like", () => {
    // The button changes before the hub has answered, so that a quick second tap undoes the first.
    toggle();
    hub.sendFrame({ type: "reaction", id: messageId, emoji: LIKE, remove: !liked }).catch((error) => {
      toggle();
      showToast(error.message);
    });
  });
  button.setAttribute("aria-pressed", liked);
  return button;
}
