// The mark that a person sets by tap, drag, keyboard or pasted coordinates.
import { getElement } from "./dom.js";
import { toPosition } from "./map.js";
import { SearchBox } from "./search-box.js";
import { MAX_ZOOM } from "./tiles.js";

const MIN_RADIUS_PIXELS = 25; // about a fingertip; a tap on a coarser map zooms in instead of marking
const MAX_ZOOM_STEP = 3;
const EQUATOR_KM_PER_PIXEL_AT_ZOOM_0 = 40_075 / 256;

/** Fires "change" with `isConfirmed`, which is true if Enter set the mark, and "zoom" when a tap only zoomed in. */
export class PositionPicker extends L.Evented {
  #map;
  #marker = L.marker([0, 0], { draggable: true, keyboard: false, alt: "Your mark" });
  position = null;
  isEnabled = true;

  /** Pick positions on `map`, to within `radiusKm`. The search box in `#search` uses `key`. */
  constructor(map, key, radiusKm) {
    super();
    this.#map = map;
    this.radiusKm = radiusKm;
    this.searchBox = new SearchBox(getElement("search"), map, key, (position, isConfirmed) => {
      map.setView(position, Math.max(map.getZoom(), this.getMinZoom(position[0])), { animate: false });
      this.setPosition(position, isConfirmed);
    });
    map.on("click", ({ latlng }) => this.#pick(latlng, false));
    this.#marker.on("dragend", () => this.#pick(this.#marker.getLatLng(), false));
    map.getContainer().addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.target !== map.getContainer()) return;
      event.preventDefault();
      this.#pick(map.getCenter(), true);
    });
  }

  /** Put the mark at `position`, or remove it for null. */
  setPosition(position, isConfirmed = false) {
    this.position = position;
    this.#marker.remove();
    if (position) this.#marker.setLatLng(position).addTo(this.#map);
    this.fire("change", { isConfirmed });
  }

  /** Return the lowest zoom at which a tap at latitude `lat` is precise enough. */
  getMinZoom(lat) {
    const kmPerPixel = EQUATOR_KM_PER_PIXEL_AT_ZOOM_0 * Math.cos((lat * Math.PI) / 180);
    return Math.min(MAX_ZOOM, Math.ceil(Math.log2((kmPerPixel * MIN_RADIUS_PIXELS) / this.radiusKm)));
  }

  #pick(latLng, isConfirmed) {
    if (!this.isEnabled) return;
    this.searchBox.clearResults();
    const zoom = this.#map.getZoom();
    const minZoom = this.getMinZoom(latLng.lat);
    if (zoom >= minZoom) return this.setPosition(toPosition(latLng), isConfirmed);
    this.setPosition(null);
    // Zooming around the tapped point keeps it under the second tap of a double tap.
    this.#map.setZoomAround(latLng, Math.min(zoom + MAX_ZOOM_STEP, Math.max(minZoom, zoom + 2)), { animate: false });
    this.fire("zoom");
  }
}
