// Draws what a review asks about: Claude's summary, the check's result, the branch, a list of the files, and the diff.
// The diff is a git patch. Only the two lines that repeat a file's name are left out, and nothing is collapsed.

import { renderDiffLines, renderLongDiff } from "./diff.js";
import { element } from "./dom.js";
import { revealInvisible } from "./literal-text.js";

/** A longer diff is shown as one block, with no list of files, line numbers or marks. */
const MOST_LAID_OUT_LINES = 20_000;
const FILE_HEADING = "diff --git ";
const HUNK_HEADING = /^@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@/;

/** Returns the name in a heading such as "diff --git a/x.py b/x.py", or the whole heading if it has another form. */
function nameIn(heading) {
  const names = heading.slice(FILE_HEADING.length);
  const half = (names.length - 1) / 2;
  const [before, after] = [names.slice(0, half), names.slice(half + 1)];
  return after === before.replace(/^("?)a\//, "$1b/") ? before.replace(/^("?)a\//, "$1") : names;
}

/** Splits a patch into `{name, notes, lines}` for each file. A note is a line such as "new file mode 100644". */
function splitIntoFiles(patchLines) {
  const files = [];
  for (const line of patchLines) {
    // A line of a file always starts with a sign or a space, so it cannot pass for a heading.
    if (line.startsWith(FILE_HEADING)) {
      files.push({ name: nameIn(line), notes: [], lines: [] });
      continue;
    }
    if (!files.length) files.push({ name: "(no name)", notes: [], lines: [] });
    const { notes, lines } = files.at(-1);
    if (lines.length || HUNK_HEADING.test(line)) lines.push(line);
    else if (line && !/^(---|\+\+\+) /.test(line)) notes.push(line);
  }
  return files;
}

/** Gives each line its number in the file: the old number for a removed line, and the new one for any other. */
function numberLines(nodes, lines) {
  let [before, after] = [0, 0];
  lines.forEach((line, index) => {
    const hunk = line.match(HUNK_HEADING);
    if (hunk) {
      [before, after] = [Number(hunk[1]), Number(hunk[2])];
    } else if (line[0] === "-") {
      nodes[index].dataset.line = before++;
    } else if (line[0] !== "\\") {
      nodes[index].dataset.line = after++;
      if (line[0] !== "+") before++;
    }
  });
}

function renderCounts({ lines }) {
  const count = (sign) => lines.filter((line) => line[0] === sign).length;
  return element(
    "span.counts",
    {},
    element("span", { "data-tone": "good" }, `+${count("+")}`),
    " ",
    element("span", { "data-tone": "bad" }, `−${count("-")}`),
  );
}

function renderFile(file) {
  const nodes = renderDiffLines(file.lines);
  numberLines(nodes, file.lines);
  const block = element("pre.literal.diff.numbered", {}, nodes);
  const digits = nodes.reduce((most, node) => Math.max(most, node.dataset.line?.length ?? 0), 2);
  block.style.setProperty("--digits", digits);
  return element(
    "div.changed-file",
    { tabindex: "-1" },
    element("h3", {}, element("span.file-name", {}, file.name), renderCounts(file)),
    file.notes.map((note) => element("p.label", {}, note)),
    nodes.length > 0 && block,
  );
}

function renderPatch(text) {
  const shown = revealInvisible(text);
  const lines = shown.split("\n");
  if (lines.length > MOST_LAID_OUT_LINES) return renderLongDiff(shown);
  const files = splitIntoFiles(lines);
  const sections = files.map(renderFile);
  const items = files.map((file, index) => {
    function onclick() {
      sections[index].scrollIntoView({ block: "start" });
      sections[index].focus({ preventScroll: true });
    }
    const name = element("span.file-name", {}, file.name);
    return element("li", {}, element("button", { onclick, "data-key": `file ${index}` }, name, renderCounts(file)));
  });
  return [element("ul.file-list", { "aria-label": "Changed files" }, items), sections];
}

/** Returns the body of a review's card. Its warnings come before the diff, since they say what to look for there. */
export function renderReview({ details, warning }) {
  const fact = ({ label, text }) => [element("dt", {}, label), element("dd", {}, revealInvisible(text))];
  return [
    element("dl.facts.review-facts", {}, details.filter(({ syntax }) => syntax !== "diff").map(fact)),
    warning && element("p.warning", {}, `⚠️ ${warning}`),
    details.filter(({ syntax }) => syntax === "diff").map(({ text }) => renderPatch(text)),
  ];
}
