// A tile layer that scales up a coarser tile wherever the server has none, and reports what is missing.
import { createButton, createElement } from "./dom.js";

export const MAX_ZOOM = 19;
const FAILURE_CACHE_SECONDS = 30;
const OPENSTREETMAP_CREDIT = '© <a href="https://www.openstreetmap.org/copyright" target="_blank">OpenStreetMap</a> contributors';

const FallbackTileLayer = L.GridLayer.extend({
  initialize(urlTemplate, options) {
    L.setOptions(this, options);
    this.urlTemplate = urlTemplate;
    this.requests = new Map(); // by URL; pending and failed ones only, so that siblings request their parent once
  },

  createTile(coordinates, done) {
    const canvas = document.createElement("canvas");
    this.drawTile(canvas, coordinates).then(() => done(null, canvas));
    return canvas;
  },

  /** Draw the tile `x`, `y`, `z` on `canvas` from its nearest ancestor that loads, and record that in its dataset. */
  async drawTile(canvas, { x, y, z }) {
    for (let levelsUp = 0; levelsUp <= z; levelsUp++) {
      const image = await this.loadTile(x >> levelsUp, y >> levelsUp, z - levelsUp);
      if (!image) continue;
      const scale = 2 ** levelsUp;
      const size = (canvas.width = canvas.height = image.width);
      const cropSize = size / scale;
      canvas.getContext("2d").drawImage(image, (x % scale) * cropSize, (y % scale) * cropSize, cropSize, cropSize, 0, 0, size, size);
      Object.assign(canvas.dataset, { zoom: z, state: levelsUp ? "scaled" : "loaded" });
      return;
    }
    Object.assign(canvas.dataset, { zoom: z, state: "missing" });
  },

  /** Resolve to the image of the tile `x`, `y`, `z`, or to null if it fails to load. */
  loadTile(x, y, z) {
    const url = L.Util.template(this.urlTemplate, { x, y, z, "-y": 2 ** z - 1 - y, s: "a", r: L.Browser.retina ? "@2x" : "" });
    if (!this.requests.has(url)) {
      this.requests.set(url, new Promise((resolve) => {
        const image = createElement("img", { src: url });
        image.onerror = () => {
          setTimeout(() => this.requests.delete(url), FAILURE_CACHE_SECONDS * 1000);
          resolve(null);
        };
        image.onload = () => {
          this.requests.delete(url);
          resolve(image);
        };
      }));
    }
    return this.requests.get(url);
  },
});

/** Add the tiles of the `url` template to `map`, with the attribution `credit` and a notice for missing tiles. */
export function addTileLayer(map, { url, credit }) {
  const attribution = credit ? createElement("p", {}, credit).innerHTML : OPENSTREETMAP_CREDIT;
  const layer = new FallbackTileLayer(url, { maxZoom: MAX_ZOOM, attribution }).addTo(map);
  const message = createElement("span", { role: "status" });
  const notice = createElement("p", { className: "notice tile-notice", hidden: true }, message, createButton("Retry", retry));

  function retry() {
    layer.requests.clear();
    layer.redraw();
  }

  layer.on("load", () => {
    const hasTile = (state) => map.getContainer().querySelector(`[data-zoom="${map.getZoom()}"][data-state=${state}]`);
    message.textContent = hasTile("missing") ? "The map did not load." : "No finer map loaded.";
    notice.hidden = !hasTile("missing") && !hasTile("scaled");
  });
  addEventListener("online", retry);
  L.DomEvent.disableClickPropagation(notice);
  map.getContainer().append(notice);
}
