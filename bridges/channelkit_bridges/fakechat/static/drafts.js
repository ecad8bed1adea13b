// What is typed on a card. It outlives a redraw, a reload, and a card that replaces this one.

const KEY = "cards";
const MOST_KEPT = 50;

/** By message ID: `{about, text, fate}`. */
const drafts = new Map(JSON.parse(sessionStorage.getItem(KEY)));

export function draftOf({ id, prompt }) {
  const about = `${prompt.request_id}@${prompt.session}`;
  if (!drafts.has(id)) {
    const earlier = !prompt.outcome && [...drafts.values()].findLast((each) => each.about === about && each.text && each.fate !== "sent");
    drafts.set(id, { about, text: earlier?.text ?? "", fate: "unsent" });
  }
  return drafts.get(id);
}

export function saveDrafts() {
  try {
    sessionStorage.setItem(KEY, JSON.stringify([...drafts].filter(([, each]) => each.text).slice(-MOST_KEPT)));
  } catch {
    // Storage is full. The text is still on the card.
  }
}
