// Someone else's text, so that a person sees every character of it.

import { h } from "./dom.js";

// Past this, a line is no longer an element of its own, and has no number.
const MOST_NUMBERED = 3000;
const CHANGES = { "+": "ins", "-": "del" };
// One variation selector after a symbol only picks its emoji form.
const HIDDEN = /(?![\t\n ]|(?<=\p{Extended_Pictographic})\ufe0f)[\s⇥\p{Cc}\p{Cf}\p{Cs}\p{DI}\u2800]/gu;

const codePoint = (character) => `<U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}>`;

export const visible = (text) => text.replace(HIDDEN, codePoint).replaceAll("\t", "⇥\t");

export function detail({ label, text, syntax }) {
  const body = syntax === "diff" ? diff(visible(text)) : h("pre.literal", {}, visible(text));
  return h("div.detail", {}, label && h("p.label.hint", {}, visible(label)), body);
}

function diff(text) {
  const lines = text.split("\n");
  const part = (each) => h(each === "@@" ? "span.gap" : (CHANGES[each[0]] ?? "span"), {}, each);
  if (lines.length > MOST_NUMBERED) {
    return h("pre.literal.diff", {}, text.match(/(?:^\+.*\n?)+|(?:^-.*\n?)+|(?:^[^+-].*\n?)+/gm).map(part));
  }
  return [h("pre.literal.diff.numbered", {}, lines.map(part)), h("p.label", {}, "The numbers count this diff's lines, not the file's.")];
}

/** Names and values. One with no value is left out. */
export function facts(fields) {
  const given = fields.filter(([, value]) => value);
  return h("dl.facts", {}, given.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
}
