// Follows the end of the conversation unless the reader has scrolled away, and points to what waits out of sight.

import { byId, setText } from "./dom.js";

const NEAR_END_PX = 40;
const scroller = byId("scroller");
const jump = byId("jump");
let following = true;
let unread = false;
let lastTop = 0;
/** The first message that has come since the view was last drawn. Its start must not be scrolled past. */
let fresh = null;

const openCards = () => [...document.querySelectorAll('.card[data-open="true"]')];

function outOfSight(node) {
  const [box, view] = [node.getBoundingClientRect(), scroller.getBoundingClientRect()];
  return box.bottom < view.top || box.top > view.bottom;
}

function refresh() {
  const open = openCards();
  const waiting = open.some(outOfSight);
  unread &&= !following;
  jump.hidden = !waiting && !unread;
  setText(jump, waiting ? "Claude is waiting for you" : "New messages");
  byId("badge").hidden = !open.length;
  setText(byId("badge"), `${open.length}`);
  document.title = open.length ? `(${open.length}) channelkit` : "channelkit";
}

function follow() {
  if (!scroller.clientHeight) return refresh();
  if (following) scroller.scrollTop = scroller.scrollHeight;
  if (following && fresh?.getBoundingClientRect().top < scroller.getBoundingClientRect().top) {
    fresh.scrollIntoView({ block: "start" });
    following = false;
    unread = Boolean(fresh.nextElementSibling);
  }
  lastTop = scroller.scrollTop;
  fresh = null;
  refresh();
}

export function toEnd() {
  following = true;
  follow();
}

export function reveal(node) {
  following = false;
  node.scrollIntoView({ block: "start" });
  node.focus({ preventScroll: true });
}

export function openAt(node) {
  fresh ??= node;
}

export function noteNews(node) {
  unread = true;
  openAt(node);
}

scroller.onscroll = () => {
  // Growth also leaves the end behind for a moment, so only a move upwards means that the reader has left.
  const nearEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PX;
  following = nearEnd || (following && scroller.scrollTop >= lastTop);
  lastTop = scroller.scrollTop;
  refresh();
};
jump.onclick = () => {
  const waiting = openCards().find(outOfSight);
  if (waiting) reveal(waiting.parentElement);
  else toEnd();
};

const sizes = new ResizeObserver(follow);
sizes.observe(scroller);
sizes.observe(byId("conversation"));
// Sizes do not change while the tab or the view is hidden, and the count in the title must.
new MutationObserver(refresh).observe(byId("log"), { childList: true, subtree: true });
