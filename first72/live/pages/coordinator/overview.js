// The first screen: what to do now, then the counts, the precision and the forecast.
import { createElement, getElement, renderList, setText } from "../common/dom.js";
import { formatCount, formatDistance, formatNumber, formatPercent } from "../common/format.js";
import { fetchJson, postChange } from "./client.js";
import { createPhotoRow } from "./photo-row.js";

const COLLAPSED_ROW_COUNT = 2;

const createParagraph = (sentence) => createElement("p", {}, sentence);

/** Render the response `status` of GET /api/status. */
export function renderOverview(status) {
  renderAdvice(status);
  setText("urgent-title", `${formatCount(status.urgent_count, "urgent photo")} could not be placed`);
  for (const id of ["urgent", "audit", "doubtful"]) renderCollapsedList(getElement(id), status[id]);
  setText("pin-count", formatNumber(status.pins));
  for (const id of ["backlog", "online", "answers"]) setText(id, formatNumber(status[id]));
  setText("precision", describePrecision(status));
  setText("remark", status.is_drill ? "" : status.remark);
  const speed = status.speed === 1 ? "" : `, at ${status.speed}× speed`;
  setText("clock", `Hour ${status.hour.toFixed(1)} of ${status.hours}${speed}. Policy: ${status.policy}.`);
  getElement("disk-full").hidden = status.can_write;
}

export async function refreshForecast() {
  if (!getElement("forecast").open) return;
  const { sentences, at, is_working } = await fetchJson("forecast");
  renderList(getElement("forecast-text"), sentences, createParagraph);
  setText("forecast-state", [at != null && `Made at hour ${at.toFixed(1)}.`, is_working && "Computing…"].filter(Boolean).join(" "));
}

function renderAdvice({ advice, photos, volunteers, is_drill }) {
  getElement("advice").dataset.state = advice.state;
  renderList(getElement("advice-text"), advice.sentences, createParagraph);
  setText("next-command", advice.command);
  getElement("end-drill").hidden = !is_drill;
  getElement("advice-add").hidden = photos > 0;
  getElement("advice-invite").hidden = !(advice.more_volunteers > 0 || advice.state === "no_volunteers" || !volunteers);
}

/** Show the first of `rows` in `section`, whose last child is a button that shows them all. */
function renderCollapsedList(section, rows) {
  const toggleButton = section.lastElementChild;
  const isExpanded = toggleButton.ariaExpanded === "true";
  section.hidden = !rows.length;
  renderList(section.querySelector(".photo-list"), isExpanded ? rows : rows.slice(0, COLLAPSED_ROW_COUNT), createPhotoRow);
  toggleButton.hidden = rows.length <= COLLAPSED_ROW_COUNT;
  toggleButton.textContent = isExpanded ? "Show fewer" : `Show ${rows.length - COLLAPSED_ROW_COUNT} more`;
  toggleButton.onclick = () => {
    toggleButton.ariaExpanded = !isExpanded;
    renderCollapsedList(section, rows);
  };
}

function describePrecision({ precision, radius_km }) {
  const target = precision.target == null ? "" : ` The target is ${formatPercent(precision.target)} of pins right.`;
  return `A pin is right within ${formatDistance(radius_km)}.${target} ${precision.sentence}`;
}

getElement("end-drill").onclick = () => postChange("end-drill", {});
getElement("forecast").ontoggle = refreshForecast;
