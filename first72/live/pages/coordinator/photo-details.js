// One photo: its image, status, actions, merged copies and history.
import { createButton, createElement, getElement, onSubmit, renderList, setText } from "../common/dom.js";
import { formatCount, formatDistance, formatPosition, formatProbability, formatTime } from "../common/format.js";
import { PhotoViewer } from "../common/photo-viewer.js";
import { coordinatorKey, fetchJson, postChange } from "./client.js";
import { route } from "./navigation.js";
import { listActions } from "./photo-actions.js";
import { createPhotoRow, formatStatus, getRenditionUrl } from "./photo-row.js";
import { Placement } from "./placement.js";

export class PhotoDetails {
  #viewer = new PhotoViewer(getElement("viewer"));
  #pinMap;
  #placement;
  #details = null;
  #handlers = new Map(); // by button label

  /** Show photos' evidence on `pinMap`, where they are placed to within `radiusKm`. */
  constructor(pinMap, radiusKm) {
    this.#pinMap = pinMap;
    this.#placement = new Placement(pinMap.map, radiusKm);
    getElement("back").onclick = () => history.back();
    onSubmit(getElement("priority-form"), () =>
      postChange("priority", { photo: route.photo, priority: getElement("priority").valueAsNumber }));
  }

  /** Remove everything of the previous photo, so that no button can act on it. */
  applyRoute() {
    this.#details = null;
    this.#placement.stop();
    this.#viewer.showMessage("Loading…");
    for (const id of ["photo-status", "caption"]) setText(id, "");
    for (const id of ["photo-actions", "history"]) renderList(getElement(id), []);
    for (const id of ["duplicates", "audit-note", "priority-form"]) getElement(id).hidden = true;
    setText("photo-title", route.photo);
    getElement("photo-title").focus();
  }

  /** Fetch and render the route's photo. `auditPins` is the random sample that awaits responders' reports. */
  async refresh(auditPins) {
    const requestedRoute = route;
    const details = await fetchJson("photo", { id: route.photo });
    if (route !== requestedRoute) return;
    const previous = this.#details;
    this.#details = details;
    if (!previous) this.#showImage(details.image);
    if (previous?.priority !== details.priority) getElement("priority").value = details.priority;
    getElement("priority-form").hidden = false;
    this.#pinMap.showEvidence(details, !previous);
    setText("photo-status", describePhoto(details));
    setText("caption", details.text);
    this.#renderActions(auditPins.some((pin) => pin.photo === details.photo));
    getElement("duplicates").hidden = !details.duplicates.length;
    renderList(getElement("duplicates").lastElementChild, details.duplicates, createDuplicateRow);
    renderList(getElement("history"), [...details.history.entries()], ([, event]) => createHistoryItem(event));
  }

  #showImage(image) {
    if (!image) return this.#viewer.showMessage("This report has no image.");
    this.#viewer.showImage(coordinatorKey, image, getRenditionUrl(image, "full")).catch(() => {
      if (this.#details?.image === image) this.#viewer.showMessage("The photo could not be loaded.");
    });
  }

  #renderActions(isAudited) {
    getElement("audit-note").hidden = !isAudited;
    this.#handlers = new Map(listActions(this.#details, this.#placement, isAudited));
    renderList(getElement("photo-actions"), [...this.#handlers.keys()], (label) =>
      createButton(label, () => this.#handlers.get(label)()));
  }
}

function describePhoto(details) {
  const { pin, estimate, priority } = details;
  const sentences = [priority > 1 && "Urgent."];
  if (pin) sentences.push(`${pin.status === "released" ? "Pinned, " : ""}${formatStatus(pin)}, at ${formatPosition([pin.lat, pin.lon])}.`);
  if (!["pinned", "estimated"].includes(details.status)) sentences.push(`${formatStatus(details)}.`);
  if (!pin && estimate) {
    const radius = estimate.radius90_km == null ? "" : `, probably within ${formatDistance(estimate.radius90_km)}`;
    const probability = estimate.p_within == null ? "" : ` (${formatProbability(estimate.p_within)} sure)`;
    sentences.push(`Unconfirmed estimate${probability}: ${formatPosition([estimate.lat, estimate.lon])}${radius}.`);
  }
  sentences.push(`${formatCount(details.answers, "answer")}.`);
  return sentences.filter(Boolean).join(" ");
}

function createDuplicateRow(row) {
  const splitButton = createButton("Split", () => postChange("split", { photo: row.photo }));
  return createElement("div", { className: "duplicate" }, createPhotoRow(row), splitButton);
}

function createHistoryItem({ time, description }) {
  return createElement("li", {}, createElement("small", {}, `${formatTime(time)} `), description);
}
