// Draws the lines of a diff, and marks the words that differ between a removed line and the line that replaces it.
// The marks only add emphasis. Every character of every line is shown, with its + or - sign.

import { element } from "./dom.js";

const TAG_BY_SIGN = { "+": "ins", "-": "del" };
/** Matches a run of added lines, a run of removed lines, or a run of other lines. */
const RUN_OF_LINES = /(?:^\+.*\n?)+|(?:^-.*\n?)+|(?:^[^+-].*\n?)+/gm;
/** Matches a word, a run of spaces, an operator such as `>=`, or any other single character. */
const TOKEN = /[\p{L}\p{M}\p{N}_]+| +|[<>=!&|]+|[^]/gu;
/** Comparing two texts takes a step for each pair of tokens. Past this, all between their common ends is marked. */
const MOST_PAIRS = 40_000;
/** Two texts that share less than this part of the shorter one have been rewritten, and get no marks. */
const LEAST_SHARED = 0.3;

/** Returns `[before, after]`, each of which says for every token whether the other text has it too. */
function sharedTokens(before, after) {
  const shared = [before, after].map((tokens) => tokens.map(() => false));
  const keep = (beforeIndex, afterIndex) => {
    shared[0][beforeIndex] = true;
    shared[1][afterIndex] = true;
  };
  let start = 0;
  let [beforeEnd, afterEnd] = [before.length, after.length];
  while (start < beforeEnd && start < afterEnd && before[start] === after[start]) keep(start, start++);
  while (beforeEnd > start && afterEnd > start && before[beforeEnd - 1] === after[afterEnd - 1]) {
    keep(--beforeEnd, --afterEnd);
  }
  const [height, width] = [beforeEnd - start, afterEnd - start];
  if (height * width > MOST_PAIRS) return shared;

  // `longest[i][j]` is the length of the longest common subsequence of what follows those positions.
  const longest = Array.from({ length: height + 1 }, () => new Uint16Array(width + 1));
  const isSame = (i, j) => before[start + i] === after[start + j];
  for (let i = height - 1; i >= 0; i--) {
    for (let j = width - 1; j >= 0; j--) {
      longest[i][j] = isSame(i, j) ? longest[i + 1][j + 1] + 1 : Math.max(longest[i + 1][j], longest[i][j + 1]);
    }
  }
  for (let [i, j] = [0, 0]; i < height && j < width;) {
    if (isSame(i, j)) keep(start + i++, start + j++);
    else if (longest[i + 1][j] >= longest[i][j + 1]) i++;
    else j++;
  }
  return shared;
}

/** Returns the children of each line that the tokens make up, with a <mark> around each run that is not shared. */
function markedLines(tokens, shared) {
  const lines = [[]];
  tokens.forEach((token, index) => {
    const runs = lines.at(-1);
    if (token === "\n") lines.push([]);
    else if (runs.at(-1)?.isShared === shared[index]) runs.at(-1).text += token;
    else runs.push({ text: token, isShared: shared[index] });
  });
  return lines.map((runs) => runs.map(({ text, isShared }) => (isShared ? text : element("mark", {}, text))));
}

/** Takes removed lines and those that replace them, without their signs, and returns the children of each. */
function compare(removed, added) {
  const tokens = [removed, added].map((lines) => lines.join("\n").match(TOKEN) ?? []);
  const shared = sharedTokens(...tokens);
  const visibleLength = (some) => some.join("").replace(/\s/g, "").length;
  const sharedLength = visibleLength(tokens[0].filter((_, index) => shared[0][index]));
  if (sharedLength < LEAST_SHARED * Math.min(...tokens.map(visibleLength))) return [removed, added];
  return tokens.map((some, side) => markedLines(some, shared[side]));
}

/** Returns the children of each removed line and then of each added one. Equally many are compared in pairs. */
function markChange(removed, added) {
  if (!removed.length || !added.length) return [...removed, ...added];
  if (removed.length !== added.length) return compare(removed, added).flat();
  const pairs = removed.map((line, index) => compare([line], [added[index]]));
  return [...pairs.map(([[before]]) => before), ...pairs.map(([, [after]]) => after)];
}

/** Returns an element for each line. A line that starts with "@@" stands for lines that are skipped. */
export function renderDiffLines(lines) {
  const nodes = [];
  let index = 0;
  /** Moves past the lines that have this sign, and returns them without it. */
  function take(sign) {
    const start = index;
    while (lines[index]?.[0] === sign) index++;
    return lines.slice(start, index).map((line) => line.slice(1));
  }
  while (index < lines.length) {
    const line = lines[index];
    if (!TAG_BY_SIGN[line[0]]) {
      nodes.push(element(/^(@@|\\)/.test(line) ? "span.gap" : "span", {}, line));
      index++;
      continue;
    }
    const removed = take("-");
    markChange(removed, take("+")).forEach((children, position) => {
      const sign = position < removed.length ? "-" : "+";
      nodes.push(element(TAG_BY_SIGN[sign], {}, sign, children));
    });
  }
  return nodes;
}

/** Returns a diff that is too long for an element on each line. It has one for each run of lines, and no marks. */
export function renderLongDiff(text) {
  const runs = text.match(RUN_OF_LINES).map((run) => element(TAG_BY_SIGN[run[0]] ?? "span", {}, run));
  return element("pre.literal.diff", {}, runs);
}
