// Shows one task, and turns the volunteer's choice into a request.
import { sleep } from "../common/api.js";
import { askConfirmation } from "../common/confirmation.js";
import { getElement, setText } from "../common/dom.js";
import { formatDistance } from "../common/format.js";
import { fitArea, unwrapLongitude } from "../common/map.js";
import { PhotoViewer } from "../common/photo-viewer.js";
import { PositionPicker } from "../common/position-picker.js";
import { showCaption } from "./caption.js";
import { showScreen } from "./screens.js";
import { state, updateState } from "./session.js";

const HINT_RADIUS_KM = 5; // the default of the scenario key `photos.hint_sigma_km`
const INPUT_DELAY_SECONDS = 0.7; // after a photo appears; longer than a double tap
const IMAGE_RETRY_SECONDS = 5;
const SKIP_DELAY_SECONDS = 10; // before a photo that is still loading can be skipped

let isUsingKeyboard = false;
addEventListener("keydown", () => (isUsingKeyboard = true), true);
addEventListener("pointerdown", () => (isUsingKeyboard = false), true);

export class TaskView {
  #map;
  #picker;
  #viewer = new PhotoViewer(getElement("viewer"));
  #overlays = L.layerGroup();
  #onRequest;
  #task = null;
  #settings = null;
  #isPhotoSeen = false;
  #canSkip = false;

  /** Show tasks on `map`, and call `onRequest` with the `{path, body}` of each answer or skip. */
  constructor(map, onRequest) {
    this.#map = map;
    this.#onRequest = onRequest;
    this.#overlays.addTo(map);
    this.#picker = new PositionPicker(map, state.token);
    this.#picker.on("change", ({ isConfirmed }) => {
      updateState({ mark: this.#picker.position });
      this.#updateControls();
      if (isConfirmed) getElement("send").focus();
    });
    this.#picker.on("zoom", () => setText("prompt", "Zoomed in. Now tap the exact place."));
    getElement("send").onclick = () => this.#sendMark();
    getElement("accept-pin").onclick = () => this.#submit("api/answer", { lat: this.#task.pin[0], lon: this.#task.pin[1] });
    getElement("cannot-place").onclick = () => this.#submit("api/answer", { cannot_place: true });
    getElement("irrelevant").onclick = () => this.#submit("api/answer", { irrelevant: true });
    getElement("skip").onclick = () => this.#submit("api/skip");
  }

  /** Show `task` with the map `settings`, and with the mark that is saved for it. */
  show(task, settings) {
    this.#task = task;
    this.#settings = settings;
    this.#isPhotoSeen = this.#canSkip = false;
    showScreen("task");
    showCaption(task.text);
    this.#picker.radiusKm = settings.radius_km;
    this.#picker.setPosition(state.mark ?? null);
    this.#picker.searchBox.reset();
    if (!state.mark) this.#picker.searchBox.showTowns(task.towns ?? [], "Look in ");
    this.#showMap(task);
    this.#loadPhoto(task);
    if (isUsingKeyboard) this.#map.getContainer().focus();
  }

  #showMap({ hint, pin }) {
    this.#overlays.clearLayers();
    const ringStyle = { radius: HINT_RADIUS_KM * 1000, dashArray: "6", fill: false, interactive: false, className: "hint-ring" };
    if (hint) L.circle(hint, ringStyle).addTo(this.#overlays);
    if (pin) L.circleMarker(pin, { radius: 9, color: "#d55e00", fillOpacity: 0.6, interactive: false }).addTo(this.#overlays);
    const center = state.mark ?? pin;
    this.#map.invalidateSize();
    if (center) this.#map.setView(center, this.#picker.getMinZoom(center[0]) + 1, { animate: false });
    else if (hint) this.#map.fitBounds(L.latLng(hint).toBounds(2000 * HINT_RADIUS_KM), { animate: false });
    else fitArea(this.#map, this.#settings.area);
  }

  /** Load the image of `task`, with retries, and then enable the answers. */
  async #loadPhoto(task) {
    const { image } = task;
    const allowSkip = () => {
      if (this.#task !== task || this.#isPhotoSeen) return;
      this.#canSkip = true;
      this.#updateControls();
    };
    this.#viewer.showMessage(image ? "Loading the photo…" : "This report has no image.");
    sleep(SKIP_DELAY_SECONDS).then(allowSkip);
    while (image && this.#task === task) {
      try {
        await this.#viewer.showImage(state.token, image, image.startsWith("/") ? `${image}?size=full` : null);
        break;
      } catch {
        if (this.#task !== task) return;
        this.#viewer.showMessage("The photo has not loaded. Trying again; you can also skip it.");
        sleep(INPUT_DELAY_SECONDS).then(allowSkip);
        await sleep(IMAGE_RETRY_SECONDS);
      }
    }
    await sleep(INPUT_DELAY_SECONDS);
    if (this.#task !== task) return;
    this.#isPhotoSeen = true;
    this.#canSkip = false;
    this.#updateControls();
  }

  #updateControls() {
    const isMarked = Boolean(this.#picker.position);
    for (const id of ["cannot-place", "irrelevant", "accept-pin"]) getElement(id).disabled = !this.#isPhotoSeen;
    for (const id of ["cannot-place", "irrelevant"]) getElement(id).hidden = this.#canSkip;
    getElement("skip").hidden = !this.#canSkip;
    getElement("accept-pin").hidden = !this.#task.pin || isMarked;
    getElement("send").hidden = !getElement("accept-pin").hidden;
    getElement("send").disabled = !isMarked;
    setText("prompt", this.#getPrompt(isMarked));
  }

  #getPrompt(isMarked) {
    if (isMarked) return "Move your mark if you need to, then send.";
    if (this.#task.pin) return "Is the orange pin right? If not, tap the place.";
    return this.#task.hint ? "Tap the place. The ring is only a rough hint." : "Find the place on the map, and tap it.";
  }

  async #sendMark() {
    if (this.#picker.searchBox.isPending) return; // The mark may be about to move.
    const [lat, lon] = this.#picker.position;
    const distanceKm = getDistanceToArea(this.#picker.position, this.#settings.plausible_area);
    if (distanceKm > 0) {
      const question = `Your mark is ${formatDistance(distanceKm)} outside the area of this disaster. Is it right?`;
      if (!(await askConfirmation(question, "Send it"))) return;
    }
    this.#submit("api/answer", { lat, lon });
  }

  #submit(path, fields) {
    this.#onRequest({ path, body: { task: this.#task.task, ...fields } });
  }
}

/** Return the distance in km from the position `lat`, `lon` to `area`: 0 inside it, or if `area` is null. */
function getDistanceToArea([lat, lon], area) {
  if (!area) return 0;
  const [south, west, north] = area;
  const east = area[3] < west ? area[3] + 360 : area[3];
  const unwrappedLon = unwrapLongitude(lon, (west + east) / 2);
  const clamp = (value, min, max) => Math.max(min, Math.min(max, value));
  return L.latLng(lat, unwrappedLon).distanceTo([clamp(lat, south, north), clamp(unwrappedLon, west, east)]) / 1000;
}
