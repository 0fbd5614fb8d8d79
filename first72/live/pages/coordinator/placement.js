// Placing a photo by hand, or moving its pin.
import { askConfirmation } from "../common/confirmation.js";
import { getElement, setText } from "../common/dom.js";
import { formatPosition } from "../common/format.js";
import { PositionPicker } from "../common/position-picker.js";
import { coordinatorKey, postChange } from "./client.js";

export class Placement {
  #map;
  #picker;
  #photo = null;
  #isAudit = false;

  /** Pick positions on `map`, to within `radiusKm`. */
  constructor(map, radiusKm) {
    this.#map = map;
    this.#picker = new PositionPicker(map, coordinatorKey, radiusKm);
    this.#picker.on("change", ({ isConfirmed }) => {
      const { position } = this.#picker;
      getElement("save-placement").disabled = !position;
      setText("placement-prompt", position ? formatPosition(position) : "Tap the right place, or search for it.");
      if (isConfirmed) getElement("save-placement").focus();
    });
    this.#picker.on("zoom", () => setText("placement-prompt", "Zoomed in. Now tap the exact place."));
    getElement("cancel-placement").onclick = () => this.stop();
    getElement("save-placement").onclick = () => this.#save();
    this.stop();
  }

  /** Start placing the photo with the id `photo`. `isAudit` marks a responder's report on the random sample. */
  start(photo, isAudit) {
    this.#isAudit = isAudit;
    this.#setPhoto(photo);
    getElement("map-frame").scrollIntoView({ block: "nearest" });
    this.#map.getContainer().focus({ preventScroll: true });
  }

  stop() {
    this.#setPhoto(null);
  }

  #setPhoto(photo) {
    const isActive = photo !== null;
    this.#photo = photo;
    this.#picker.isEnabled = isActive;
    this.#picker.setPosition(null);
    this.#picker.searchBox.reset();
    this.#map.doubleClickZoom[isActive ? "disable" : "enable"]();
    getElement("search").hidden = getElement("placement").hidden = !isActive;
    getElement("legend").hidden = isActive;
  }

  async #save() {
    if (this.#picker.searchBox.isPending) return; // The mark may be about to move.
    const [lat, lon] = this.#picker.position;
    const body = { photo: this.#photo, lat, lon, audit: this.#isAudit };
    try {
      await postChange("verify", body);
    } catch (error) {
      if (error.status !== 409) throw error;
      if (!(await askConfirmation(error.message, "Save anyway"))) return;
      await postChange("verify", { ...body, force: true });
    }
    if (this.#photo !== body.photo) return;
    this.stop();
    scrollTo(0, 0);
  }
}
