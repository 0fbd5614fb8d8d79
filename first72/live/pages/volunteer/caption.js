// The caption, which is clamped to a few lines until it is expanded.
import { getElement } from "../common/dom.js";

const caption = getElement("caption");
const toggleButton = getElement("toggle-caption");

export function showCaption(text) {
  caption.textContent = text;
  setExpanded(false);
}

function setExpanded(isExpanded) {
  caption.classList.toggle("expanded", isExpanded);
  caption.scrollTop = 0;
  toggleButton.textContent = isExpanded ? "Less" : "More";
  toggleButton.ariaExpanded = isExpanded;
  updateToggleButton();
}

function updateToggleButton() {
  toggleButton.hidden = !caption.classList.contains("expanded") && caption.scrollHeight <= caption.clientHeight + 1;
}

toggleButton.onclick = () => setExpanded(!caption.classList.contains("expanded"));
addEventListener("resize", updateToggleButton);
