// Switches between the page's three screens: "welcome", "task" and "message".
import { getElement, setText } from "../common/dom.js";
import { formatCount } from "../common/format.js";
import { isActiveTab, isPersistent, state } from "./session.js";

export function showScreen(name) {
  if (!isActiveTab()) return showInactiveTab();
  document.body.dataset.screen = name;
  setText("answer-count", state.done ? `${formatCount(state.done, "answer")} sent` : "");
  getElement("undo").hidden = !state.lastAnswer || Boolean(state.unsent);
  getElement("storage-warning").hidden = isPersistent;
}

/** Show `text` alone, with a button that calls `onContinue` if that is given. */
export function showMessage(text, onContinue) {
  renderMessage(text, onContinue);
  showScreen("message");
}

export function showInactiveTab() {
  renderMessage("This page is open in another tab, which has your work. Continue there, or here.", () => location.reload());
  document.body.dataset.screen = "message";
  getElement("undo").hidden = true;
}

function renderMessage(text, onContinue) {
  for (const dialog of document.querySelectorAll("dialog[open]")) dialog.close();
  setText("message-text", text);
  Object.assign(getElement("continue"), { hidden: !onContinue, onclick: onContinue });
}
