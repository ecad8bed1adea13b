// Makes plain text easier to read: its web addresses become links, and its times are shown in the browser's time zone.
// Never use this on a prompt's card, which must show its text exactly as it is.

import { backticksToCode, element, timeElement } from "./dom.js";
import { hub } from "./hub.js";

const MOST_REPLACEMENTS = 200;
const DAY_MS = 86400_000;
const WEEKDAYS = ["Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"];
const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
/**
 * Matches a URL made of printable ASCII without quotes, angle brackets, backslashes or backticks. It leaves out any
 * punctuation at the end, which usually belongs to the sentence.
 */
const URL_PATTERN = /https?:\/\/[!#-&(-;=?-[\]-_a-~]{0,4000}[\w/=#-]/g;
/** Matches a time such as 2026-03-03T09:30:00Z, or 2026-03-03 09:30 CET. */
const NUMERIC_TIME =
  /\b(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d(?::\d\d)?)(?:\.\d{1,9})?(?:(Z\b|[+-]\d\d:\d\d)| ([A-Z]{3,5}\b|[+-]\d{2,4}))/g;
/** Matches the two forms in which the hub writes a time for people: "Tue 09:30 CET" and "Tue 3 Mar 09:30 CET". */
const WORDED_TIME = /\b([A-Z][a-z]{2}) (?:(\d\d?) ([A-Z][a-z]{2}) )?(\d\d:\d\d) ([A-Z]{3,5}\b|[+-]\d{2,4})/g;

/** Returns the children with each match in their strings replaced by `render(match)`, unless that returns null. */
function replaceIn(children, pattern, render) {
  return [children].flat(Infinity).flatMap((child) => {
    if (typeof child !== "string") return [child];
    const pieces = [];
    let position = 0;
    for (const match of child.matchAll(pattern)) {
      if (pieces.length >= 2 * MOST_REPLACEMENTS) break;
      const node = render(match);
      if (!node) continue;
      pieces.push(child.slice(position, match.index), node);
      position = match.index + match[0].length;
    }
    return [...pieces, child.slice(position)];
  });
}

/** Returns the children with their URLs as links. Each link shows its own URL, so it cannot pose as another. */
export function linkUrls(children) {
  return replaceIn(children, URL_PATTERN, ([href]) =>
    element("a", { href, target: "_blank", rel: "noreferrer" }, href),
  );
}

/** Returns the offset of a zone's name in milliseconds, or NaN if it is neither UTC nor the hub's own zone. */
const offsetOf = (zone) => 1000 * (zone === "UTC" ? 0 : hub.about?.zones[zone]);

function numericTime([, date, time, offset, zone]) {
  return offset ? Date.parse(`${date}T${time}${offset}`) : Date.parse(`${date}T${time}Z`) - offsetOf(zone);
}

/** A worded time has no year, and may have no date. It is taken to be the latest that fits, not long after `nearMs`. */
function wordedTime([, weekday, day, month, time, zone], nearMs) {
  const daysAhead = day ? 8 : 0;
  const latest = Math.floor((nearMs + offsetOf(zone)) / DAY_MS) + daysAhead;
  for (let number = latest; number > latest - 366; number--) {
    const date = new Date(number * DAY_MS);
    const isThatDate = !day || (date.getUTCDate() === Number(day) && MONTHS[date.getUTCMonth()] === month);
    if (isThatDate && WEEKDAYS[date.getUTCDay()] === weekday) {
      return Date.parse(`${date.toISOString().slice(0, 10)}T${time}Z`) - offsetOf(zone);
    }
  }
  return NaN;
}

/** Returns the children with their times in the browser's zone. `nearMs` is about when the text was written. */
export function localTimes(children, nearMs = Date.now()) {
  const render = (ms, [original]) => (Number.isNaN(ms) ? null : Object.assign(timeElement(ms), { title: original }));
  const withNumeric = replaceIn(children, NUMERIC_TIME, (match) => render(numericTime(match), match));
  return replaceIn(withNumeric, WORDED_TIME, (match) => render(wordedTime(match, nearMs), match));
}

/** Returns channelkit's own words as children, with commands as code, links and local times. */
export const renderNotice = (text, nearMs) => localTimes(linkUrls(backticksToCode(text)), nearMs);

/** Applies a function such as `linkUrls` to each piece of text in the element that is outside code and links. */
export function rewriteText(node, rewrite) {
  const walker = document.createTreeWalker(node, NodeFilter.SHOW_TEXT);
  const textNodes = [];
  while (walker.nextNode()) textNodes.push(walker.currentNode);
  for (const textNode of textNodes.filter(({ parentElement }) => !parentElement.closest("a, code, pre"))) {
    const children = rewrite(textNode.data);
    if (children.length > 1) textNode.replaceWith(...children);
  }
  return node;
}
