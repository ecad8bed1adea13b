// Keeps the chat's conversations apart. Each is with one terminal session or one task, and every message names its own.
//
// The menu above the chat shows all of them together, or only one, at `#chat?in=ID`. What an approver writes while one
// is chosen goes to that one. Otherwise it goes wherever the chat's messages usually go.

import { currentAddress, onAddressChange, toFragment } from "./address.js";
import { byId, element, setChildrenIfChanged } from "./dom.js";
import { hub } from "./hub.js";

const LONGEST_TITLE = 50;

const picker = byId("conversation-picker");
/** Maps an ID to each conversation that some message on screen belongs to. */
const seen = new Map();
let filterIsDue = false;

/** Returns a name such as "api" for a terminal session, or "api · task t3" for a task. */
export const nameOf = ({ name, project, task }) => (task ? `${project} · task ${task}` : name);

/** Returns the ID of the conversation that is shown alone, or an empty string. */
export function chosenId() {
  const address = currentAddress();
  return (address.view === "chat" && address.in) || "";
}

export const conversationWithId = (id) => hub.chat.conversations.find((each) => each.id === id) ?? seen.get(id);

/** Hides the messages of other conversations. A notice that has none stays with the user's message before it. */
function applyFilter() {
  filterIsDue = false;
  const chosen = chosenId();
  let ofLastOwnMessage;
  for (const node of byId("conversation").querySelectorAll(".message")) {
    const own = node.dataset.conversation;
    if (node.classList.contains("user")) ofLastOwnMessage = own;
    const isPlainNotice = node.classList.contains("notice") && !node.querySelector(".bubble");
    const conversation = own || (isPlainNotice && ofLastOwnMessage);
    const isHidden = Boolean(chosen) && conversation !== chosen;
    if (node.hidden !== isHidden) node.hidden = isHidden;
  }
  drawPicker();
}

/** Records which conversation a message's element belongs to. Pass only `{id}` if nothing more is known of it. */
export function fileUnder(node, conversation) {
  node.dataset.conversation = conversation?.id ?? "";
  if (conversation?.name) seen.set(conversation.id, conversation);
  if (!filterIsDue) queueMicrotask(applyFilter);
  filterIsDue = true;
}

/** Goes back to showing every conversation, if this message is hidden. */
export function reveal(node) {
  if (!node.hidden) return;
  location.hash = "#chat";
  applyFilter();
}

function drawPicker() {
  const chosen = chosenId();
  const ids = new Set([...hub.chat.conversations.map(({ id }) => id), ...seen.keys(), chosen]);
  ids.delete("");
  const options = [...ids].map((id) => {
    const conversation = conversationWithId(id);
    const title = conversation?.title ? `: ${conversation.title.slice(0, LONGEST_TITLE)}` : "";
    return [id, conversation ? nameOf(conversation) + title : id];
  });
  const renderOption = ([value, label]) => Object.assign(element("option", {}, label), { value });
  setChildrenIfChanged(picker, options, () => [["", "All conversations"], ...options].map(renderOption));
  picker.value = chosen;
  const task = hub.chat.approves && conversationWithId(chosen)?.task;
  Object.assign(byId("chat-timeline"), { hidden: !task, href: toFragment({ view: "timeline", id: task }) });
}

picker.onchange = () => {
  location.hash = toFragment({ view: "chat", in: picker.value });
};
onAddressChange(applyFilter);
hub.on("chat", drawPicker);
drawPicker();
