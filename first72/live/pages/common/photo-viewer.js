// A photo that zooms by tap, pinch, wheel or keyboard. It is a Leaflet map whose unit is the photo's width.
import { loadImage } from "./api.js";
import { createButton, createElement } from "./dom.js";

const TAP_ZOOM_LEVELS = 1.5;
const MAX_MAGNIFICATION_LEVELS = 2; // beyond one CSS pixel per image pixel
const DISPLAY_SIDE_PIXELS = 2000; // the server's limit, so a smaller image is at full resolution already
const MIN_INLINE_AREA_PIXELS = 250_000; // a tap on a smaller viewer opens it full screen

export class PhotoViewer {
  #dialog;
  #message = createElement("p", { role: "status" });
  #map;
  #overlay = null;
  #source = null;

  /** Build the viewer in `dialog`, which is displayed inline while closed and full screen while modal. */
  constructor(dialog) {
    this.#dialog = dialog;
    const container = createElement("div", { className: "photo", ariaLabel: "The photo. Plus and minus zoom it, and arrow keys move it." });
    const enlargeButton = createButton("Enlarge", () => this.#open(), { className: "enlarge" });
    dialog.append(container, this.#message, enlargeButton, createButton("Close", () => dialog.close(), { className: "close" }));
    const options = { zoomSnap: 0, maxBoundsViscosity: 1, doubleClickZoom: false, attributionControl: false, zoomControl: false };
    this.#map = L.map(container, { crs: L.CRS.Simple, center: [0, 0], zoom: 0, trackResize: false, ...options });
    L.control.zoom({ position: "bottomright" }).addTo(this.#map);
    this.#map.on("click", ({ latlng }) => this.#zoomInAt(latlng));
    this.#map.on("zoomend", () => this.#loadFullImageIfNeeded());
    dialog.onclose = () => this.#fitImage();
    new ResizeObserver(() => dialog.open ? this.#updateZoomRange() : this.#fitImage()).observe(container);
  }

  /** Remove the photo, and show `message` instead. */
  showMessage(message) {
    this.#dialog.close();
    this.#overlay?.remove();
    this.#overlay = this.#source = null;
    this.#message.textContent = message;
  }

  /** Load and show the image at `url` with `key`; `fullUrl` replaces it on zooming in. Rejects if loading fails. */
  async showImage(key, url, fullUrl) {
    const source = (this.#source = { key, fullUrl });
    const image = await loadImage(key, url);
    if (this.#source !== source) return;
    if (Math.max(image.naturalWidth, image.naturalHeight) < DISPLAY_SIDE_PIXELS) source.fullUrl = null;
    this.#message.textContent = "";
    this.#setImage(image);
    this.#fitImage();
  }

  #setImage(image) {
    this.#overlay?.remove();
    const bounds = [[0, 0], [image.naturalHeight / image.naturalWidth, 1]];
    this.#overlay = L.imageOverlay(image, bounds, { alt: "The photo" }).addTo(this.#map);
    this.#updateZoomRange();
  }

  /** The zoom at which one image pixel is one CSS pixel. */
  get #nativeZoom() {
    return Math.log2(this.#overlay.getElement().naturalWidth);
  }

  /** Limit the zoom and panning to the image, and return whether an image is visible. */
  #updateZoomRange() {
    const { x: width, y: height } = this.#map.invalidateSize().getSize();
    if (!this.#overlay || !width || !height) return false;
    const bounds = this.#overlay.getBounds();
    const minZoom = Math.log2(Math.min(width, height / bounds.getNorth()));
    // The setters would start animations, which block the next `setView`.
    L.setOptions(this.#map, { minZoom, maxZoom: Math.max(minZoom, this.#nativeZoom) + MAX_MAGNIFICATION_LEVELS, maxBounds: bounds });
    this.#map.fire("zoomlevelschange");
    return true;
  }

  #fitImage() {
    if (this.#updateZoomRange()) this.#map.setView(this.#overlay.getCenter(), this.#map.getMinZoom(), { animate: false });
  }

  #open() {
    this.#dialog.showModal();
    this.#fitImage();
  }

  #zoomInAt(latLng) {
    if (!this.#overlay) return;
    const { x: width, y: height } = this.#map.getSize();
    if (!this.#dialog.open && width * height < MIN_INLINE_AREA_PIXELS) this.#open();
    this.#map.setView(latLng, this.#map.getZoom() + TAP_ZOOM_LEVELS, { animate: false });
  }

  async #loadFullImageIfNeeded() {
    const source = this.#source;
    if (!this.#overlay || !source.fullUrl || source.isFullRequested) return;
    const zoom = this.#map.getZoom();
    if (zoom <= this.#map.getMinZoom() || zoom + Math.log2(devicePixelRatio) <= this.#nativeZoom) return;
    source.isFullRequested = true;
    try {
      const image = await loadImage(source.key, source.fullUrl);
      if (this.#source === source) this.#setImage(image);
    } catch {
      source.isFullRequested = false; // The next zoom retries.
    }
  }
}
