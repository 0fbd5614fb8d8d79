// A modal question.
import { createButton, createElement } from "./dom.js";

/** Show `question`, and resolve to whether the button `confirmLabel` was pressed. Cancel has the focus. */
export function askConfirmation(question, confirmLabel) {
  const buttons = createElement(
    "div",
    { className: "button-row" },
    createButton("Cancel", () => dialog.close(), { autofocus: true }),
    createButton(confirmLabel, () => dialog.close("confirmed"), { className: "primary" }),
  );
  const dialog = createElement("dialog", { className: "confirmation", ariaLabel: question }, createElement("p", {}, question), buttons);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "confirmed");
    };
  });
}
