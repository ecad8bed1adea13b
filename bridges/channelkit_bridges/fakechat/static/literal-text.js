// Shows text exactly as it is, such as a command or a diff on a prompt's card or in the audit record.
// Invisible characters are spelled out, because they could hide part of what the user is asked to approve.

import { element } from "./dom.js";

/** A longer diff gets an element for each run of lines instead of each line, and so has no line numbers. */
const MOST_NUMBERED_LINES = 3000;
const TAG_BY_DIFF_SIGN = { "+": "ins", "-": "del" };
/** Matches a run of added lines, a run of removed lines, or a run of other lines. */
const RUN_OF_DIFF_LINES = /(?:^\+.*\n?)+|(?:^-.*\n?)+|(?:^[^+-].*\n?)+/gm;
/**
 * Matches white space, control and format characters, lone surrogates, characters that fonts may leave out, the blank
 * braille cell, and the ⇥ with which we mark a tab. It spares a space, a tab and a newline. It also spares one
 * variation selector after a symbol, which only picks the symbol's emoji form.
 */
const INVISIBLE = /(?![\t\n ]|(?<=\p{Extended_Pictographic})\ufe0f)[\s⇥\p{Cc}\p{Cf}\p{Cs}\p{DI}\u2800]/gu;

const spellOut = (character) => `<U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}>`;

/** Returns the text with each invisible character written like `<U+202E>`, and with ⇥ before each tab. */
export const revealInvisible = (text) => text.replace(INVISIBLE, spellOut).replaceAll("\t", "⇥\t");

/** Returns one part of a tool's input, under its `label` if it has one. A `syntax` of "diff" colours its lines. */
export function renderDetail({ label, text, syntax }) {
  const shown = revealInvisible(text);
  return element(
    "div.detail",
    {},
    label && element("p.label.hint", {}, revealInvisible(label)),
    syntax === "diff" ? renderDiff(shown) : element("pre.literal", {}, shown),
  );
}

function renderDiff(text) {
  const lines = text.split("\n");
  if (lines.length > MOST_NUMBERED_LINES) {
    return element("pre.literal.diff", {}, text.match(RUN_OF_DIFF_LINES).map(renderDiffLines));
  }
  return [
    element("pre.literal.diff.numbered", {}, lines.map(renderDiffLines)),
    element("p.label", {}, "The numbers count this diff's lines, not the file's."),
  ];
}

/** Returns the element for one line, or for a run of lines with the same sign. "@@" marks lines that were skipped. */
function renderDiffLines(text) {
  if (text === "@@") return element("span.gap", {}, text);
  return element(TAG_BY_DIFF_SIGN[text[0]] ?? "span", {}, text);
}

/** Returns a two-column list of `[name, value]` pairs, leaving out those with no value. */
export function renderFacts(pairs) {
  const withValue = pairs.filter(([, value]) => value);
  return element("dl.facts", {}, withValue.map(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
}
