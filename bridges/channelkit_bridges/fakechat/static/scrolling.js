// Scrolls the chat. It follows the end of the conversation as that grows, unless the user has scrolled up.
// It also shows a button that jumps to an open prompt or to new messages that are out of view, and it puts the number
// of open prompts on the Chat link and in the tab's title.

import { reveal } from "./conversations.js";
import { byId, setText } from "./dom.js";

const NEAR_END_PX = 40;

const scroller = byId("scroller");
const jumpButton = byId("jump");

let isFollowingEnd = true;
/** Whether there are new messages below the part that the user is reading. */
let hasUnread = false;
let lastScrollTop = 0;
/** The first message to have arrived since the last automatic scroll, or null. Its start must stay in view. */
let firstNewMessage = null;
/** The message to which the jump button last led. Its next press goes on from there. */
let lastJumpedTo = null;

/** Returns the cards of the prompts that still wait for an answer. */
const openCards = () => [...byId("log").querySelectorAll('.card[data-open="true"]')];

function isOutOfView(node) {
  const box = node.getBoundingClientRect();
  const view = scroller.getBoundingClientRect();
  return box.bottom < view.top || box.top > view.bottom;
}

function isWhollyInView(node) {
  const box = node.getBoundingClientRect();
  const view = scroller.getBoundingClientRect();
  return box.top >= view.top && box.bottom <= view.bottom;
}

/** Updates the jump button, the badge on the Chat link, and the tab's title. */
function updateIndicators() {
  const cards = openCards();
  const cardIsOutOfView = cards.some(isOutOfView);
  if (isFollowingEnd) hasUnread = false;
  jumpButton.hidden = !cardIsOutOfView && !hasUnread;
  setText(jumpButton, cardIsOutOfView ? "Claude is waiting for you" : "New messages");
  byId("badge").hidden = !cards.length;
  setText(byId("badge"), String(cards.length));
  document.title = cards.length ? `(${cards.length}) channelkit` : "channelkit";
}

/** Scrolls to the end if the chat is following it. A new message that is too long to fit is shown from its start. */
function autoScroll() {
  // The scroller has no height while another view is shown.
  if (!scroller.clientHeight) return updateIndicators();
  if (isFollowingEnd) {
    scroller.scrollTop = scroller.scrollHeight;
    if (
      firstNewMessage &&
      !firstNewMessage.hidden &&
      firstNewMessage.getBoundingClientRect().top < scroller.getBoundingClientRect().top
    ) {
      firstNewMessage.scrollIntoView({ block: "start" });
      isFollowingEnd = false;
      hasUnread = Boolean(firstNewMessage.nextElementSibling);
    }
  }
  lastScrollTop = scroller.scrollTop;
  firstNewMessage = null;
  updateIndicators();
}

export function scrollToEnd() {
  isFollowingEnd = true;
  autoScroll();
}

/** Scrolls to the message's element and focuses it. The chat stops following the end. */
export function scrollToMessage(node) {
  isFollowingEnd = false;
  reveal(node);
  node.scrollIntoView({ block: "start" });
  node.focus({ preventScroll: true });
}

/** Keeps the next automatic scroll from going past the start of this message, unless an earlier one has asked first. */
export function keepStartInView(node) {
  firstNewMessage ??= node;
}

/** Records that a message has arrived, so that the chat either scrolls to it or offers the jump button. */
export function noteNewMessage(node) {
  hasUnread = true;
  keepStartInView(node);
}

scroller.onscroll = () => {
  // The end also goes out of view for a moment when the conversation grows. So only scrolling up stops the following.
  const isNearEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PX;
  if (isNearEnd) isFollowingEnd = true;
  else if (scroller.scrollTop < lastScrollTop) isFollowingEnd = false;
  lastScrollTop = scroller.scrollTop;
  updateIndicators();
};
jumpButton.onclick = () => {
  const cards = openCards();
  // A card that shows only an edge counts too, since its buttons or its command may be out of sight.
  const candidates = cards.some(isOutOfView) ? cards.filter((card) => !isWhollyInView(card)) : [];
  const outOfView = candidates.map((card) => card.parentElement);
  const isLater = (node) => Number(node.dataset.seq) > Number(lastJumpedTo?.dataset.seq);
  lastJumpedTo = outOfView.find(isLater) ?? outOfView[0];
  if (lastJumpedTo) scrollToMessage(lastJumpedTo);
  else scrollToEnd();
};

const resizeObserver = new ResizeObserver(autoScroll);
resizeObserver.observe(scroller);
resizeObserver.observe(byId("conversation"));
// No resize is reported while the tab or the chat is hidden, but the count of open prompts must still change then.
new MutationObserver(updateIndicators).observe(byId("log"), { childList: true, subtree: true });
