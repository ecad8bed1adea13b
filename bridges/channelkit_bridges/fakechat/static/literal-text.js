// Shows text exactly as it is, such as a command or a diff on a prompt's card or in the audit record.
// Invisible characters are spelled out, because they could hide part of what the user is asked to approve.

import { renderDiffLines, renderLongDiff } from "./diff.js";
import { element } from "./dom.js";

/** A longer diff gets an element for each run of lines instead of each line, and so has no line numbers. */
const MOST_NUMBERED_LINES = 3000;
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
export function renderDetail({ label, text, syntax }, { isNumbered = true } = {}) {
  const shown = revealInvisible(text);
  return element(
    "div.detail",
    {},
    label && element("p.label.hint", {}, revealInvisible(label)),
    syntax === "diff" ? renderDiff(shown, isNumbered) : element("pre.literal", {}, shown),
  );
}

function renderDiff(text, isNumbered) {
  const lines = text.split("\n");
  if (lines.length > MOST_NUMBERED_LINES) return renderLongDiff(text);
  const nodes = renderDiffLines(lines);
  if (!isNumbered) return element("pre.literal.diff", {}, nodes);
  nodes
    .filter((node) => !node.classList.contains("gap"))
    .forEach((node, index) => {
      node.dataset.line = index + 1;
    });
  return [
    element("pre.literal.diff.numbered", {}, nodes),
    element("p.label", {}, "The numbers count this diff's lines, not the file's."),
  ];
}

/** Returns a two-column list of `[name, value]` pairs, leaving out those with no value. */
export function renderFacts(pairs) {
  const withValue = pairs.filter(([, value]) => value);
  return element(
    "dl.facts",
    {},
    withValue.map(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]),
  );
}
