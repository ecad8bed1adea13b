// The dialog in which an approver starts a task: they choose a listed project, and write the task's first message.
// The hub creates the task when it stores that message. The chat then shows only the new task's conversation.

import { currentAddress, toFragment } from "./address.js";
import { byId, element, isSendKey, setChildren, setText } from "./dom.js";
import { hub } from "./hub.js";
import { queueMessage } from "./outbox.js";
import { renderNotice } from "./prose.js";
import { scrollToEnd } from "./scrolling.js";

const MODES = {
  ask: "Claude works in your checkout, and asks before anything that your rules do not allow.",
  investigate: "Claude looks into it in a sandboxed copy of the project, and answers. Nothing is changed.",
  fix: "Claude works in a sandboxed copy of the project. You review any change before it is pushed.",
};
const NO_PROJECT = "No project is listed for tasks. At the machine, run `channelkit setup workers`.";
const TO_NEW_TASK = "new:";

const dialog = byId("new-task");
const form = byId("new-task-form");
const { project: projectMenu, text: textField } = form.elements;
/** The ID of the message that has asked for a task, and then the ID of its event, until the task is known. */
let awaited = {};

function describeProject() {
  const project = listedProjects().find(({ name }) => name === projectMenu.value);
  const problem = project ? project.problem && `No task can start there now: ${project.problem}` : NO_PROJECT;
  setText(byId("new-task-mode"), MODES[project?.mode] ?? "");
  setChildren(byId("new-task-problem"), renderNotice(problem));
  byId("new-task-start").disabled = !project;
}

const listedProjects = () => hub.status?.projects ?? [];

function open(earlier) {
  const projects = listedProjects().map(({ name }) => name);
  setChildren(
    projectMenu,
    projects.map((name) => element("option", { selected: name === earlier && "true" }, name)),
  );
  describeProject();
  dialog.showModal();
  textField.focus();
}

export const asksForATask = ({ to }) => to?.startsWith(TO_NEW_TASK);

/** Puts a first message that has not been sent back into the dialog, so that it cannot go to a session instead. */
export function reopenNewTask({ to, text }) {
  textField.value = [textField.value, text].filter(Boolean).join("\n");
  open(to.slice(TO_NEW_TASK.length));
}

form.onsubmit = (event) => {
  event.preventDefault();
  if (!textField.value.trim() || !projectMenu.value) return;
  awaited = { messageId: queueMessage({ text: textField.value, files: [], to: TO_NEW_TASK + projectMenu.value }) };
  textField.value = "";
  dialog.close();
  location.hash = "#chat";
  scrollToEnd();
};
textField.onkeydown = (event) => {
  if (!isSendKey(event)) return;
  event.preventDefault();
  form.requestSubmit();
};
projectMenu.onchange = describeProject;
byId("new-task-close").onclick = () => dialog.close();
for (const button of document.querySelectorAll(".opens-new-task")) button.onclick = () => open(projectMenu.value);

hub.on("msg", ({ id, eventId }) => {
  if (id === awaited.messageId) awaited = { eventId };
});
hub.on("states", ({ deliveries }) => {
  const task = deliveries[awaited.eventId]?.conversation?.task;
  if (!task) return;
  awaited = {};
  // The user may have gone elsewhere, or have begun another message, while this one waited to be sent.
  const isStillThere = currentAddress().view === "chat" && !currentAddress().in && !byId("text").value;
  if (isStillThere) location.replace(toFragment({ view: "chat", in: task }));
});
