// The map of all pins and estimates, and of one photo's evidence.
import { getElement } from "../common/dom.js";
import { createMap, fitArea, fitPositions } from "../common/map.js";
import { openPhoto, route } from "./navigation.js";

const MAX_FIT_ZOOM = 13;
const EVIDENCE_ZOOM = 14;
const HINT_ZOOM = 11;
const MAX_FIT_ESTIMATE_KM = 30; // from the first pin, since one stray click would otherwise zoom out to the world
const PIN_STYLE = { radius: 6, weight: 1.5, color: "white", fillOpacity: 1 };
const RELEASED_COLOR = "#0072b2";
const CHECKED_COLOR = "#00694d";
const ESTIMATE_STYLE = { radius: 5, weight: 2, color: "#b3400a", fillOpacity: 0 };
const CLICK_STYLE = { radius: 3.5, weight: 1, color: "white", fillColor: "black", fillOpacity: 1 };

const toPosition = ({ lat, lon }) => [lat, lon];
const getPinStyle = (pin) => ({ ...PIN_STYLE, fillColor: pin.status === "released" ? RELEASED_COLOR : CHECKED_COLOR });

/** The markers of one feed, each with the style that `getStyle` returns for its `{status}`. */
class FeedLayer {
  layer = L.layerGroup();
  cursor = "";
  #markers = new Map(); // by photo id
  #getStyle;

  constructor(getStyle) {
    this.#getStyle = getStyle;
  }

  /** Apply a feed's changes from GET /api/status, and return whether there were any. */
  applyChanges({ cursor, is_complete, markers }) {
    for (const photo of is_complete ? [...this.#markers.keys()] : Object.keys(markers)) {
      if (this.#markers.has(photo)) this.layer.removeLayer(this.#markers.get(photo));
      this.#markers.delete(photo);
    }
    for (const [photo, [lat, lon, status]] of Object.entries(markers).filter(([, marker]) => marker)) {
      const marker = L.circleMarker([lat, lon], this.#getStyle({ status })).on("click", () => openPhoto(photo));
      this.#markers.set(photo, marker.addTo(this.layer));
    }
    const hasChanged = cursor !== this.cursor;
    this.cursor = cursor;
    return hasChanged;
  }
}

export class PinMap {
  #area;
  #pins = new FeedLayer(getPinStyle);
  #estimates = new FeedLayer(() => ESTIMATE_STYLE);
  #evidenceLayer = L.layerGroup();
  #isAutoFitting = true; // until the coordinator moves the map
  #savedView = null; // of all pins, while one photo is shown

  /** Create the map from the `settings` of GET /api/map. */
  constructor(settings) {
    this.#area = settings.area;
    this.map = createMap(settings, { renderer: L.canvas({ tolerance: 6 }) });
    this.#evidenceLayer.addTo(this.map);
    for (const type of ["pointerdown", "wheel", "keydown"]) {
      this.map.getContainer().addEventListener(type, () => (this.#isAutoFitting &&= route.view === "photo"), true);
    }
    getElement("show-estimates").onchange = () => this.#updateLayers();
    getElement("fit-map").onclick = () => {
      this.#isAutoFitting = true;
      this.#fitToPins();
    };
  }

  /** Return the query of GET /api/status that asks for the changes of pins, and of estimates if `withEstimates`. */
  getCursors(withEstimates) {
    return { pins: this.#pins.cursor, ...(withEstimates && { estimates: this.#estimates.cursor }) };
  }

  /** Apply the response to that query. */
  applyChanges({ area, pin_changes, estimate_changes }) {
    const havePinsChanged = this.#pins.applyChanges(pin_changes);
    const haveEstimatesChanged = estimate_changes && this.#estimates.applyChanges(estimate_changes);
    const hasAreaChanged = String(area) !== String(this.#area);
    this.#area = area;
    if (havePinsChanged || haveEstimatesChanged || hasAreaChanged) this.#fitToPins();
  }

  /** Show all pins, or hide them if the route is one photo's. */
  applyRoute() {
    this.#evidenceLayer.clearLayers();
    this.#updateLayers();
    getElement("fit-map").hidden = getElement("show-estimates").hidden = route.view === "photo";
    if (route.view === "photo") {
      this.#savedView ??= [this.map.getCenter(), this.map.getZoom()];
      return;
    }
    if (this.#savedView) this.map.invalidateSize().setView(...this.#savedView, { animate: false });
    this.#savedView = null;
    this.#fitToPins();
  }

  /** Draw the clicks, estimate and pin of `photo`, a response of GET /api/photo, and fit the map if `shouldFit`. */
  showEvidence({ clicks, estimate, pin, known, hint }, shouldFit) {
    const draw = (createLayer, position, style) => createLayer(position, { ...style, interactive: false }).addTo(this.#evidenceLayer);
    const best = pin ?? estimate;
    this.#evidenceLayer.clearLayers();
    if (best) {
      const style = pin ? getPinStyle(pin) : ESTIMATE_STYLE;
      const radiusStyle = { radius: 1000 * best.radius90_km, color: style.fillColor ?? style.color, weight: 1, fillOpacity: 0.08 };
      if (best.radius90_km) draw(L.circle, toPosition(best), radiusStyle);
      draw(L.circleMarker, toPosition(best), { ...style, radius: 10 });
    } else if (known) {
      draw(L.circleMarker, known, { ...getPinStyle({}), radius: 10 });
    }
    for (const click of clicks) draw(L.circleMarker, click, CLICK_STYLE);
    if (!shouldFit) return;
    const positions = [best && toPosition(best), known, ...clicks].filter(Boolean);
    if (positions.length) fitPositions(this.map, positions, EVIDENCE_ZOOM);
    else if (hint) fitPositions(this.map, [hint], HINT_ZOOM);
    else fitArea(this.map, this.#area);
  }

  #updateLayers() {
    const setVisible = (layer, isVisible) => (isVisible ? layer.addTo(this.map) : layer.remove());
    setVisible(this.#estimates.layer, route.view !== "photo" && getElement("show-estimates").checked);
    setVisible(this.#pins.layer, route.view !== "photo");
  }

  /** Fit the map to the pins and nearby estimates, or else to the area, unless it was moved or is hidden. */
  #fitToPins() {
    if (!this.#isAutoFitting || route.view === "photo" || !this.map.getContainer().offsetWidth) return;
    const [pins, estimates] = [this.#pins.layer, this.#estimates.layer].map((layer) => layer.getLayers().map((marker) => marker.getLatLng()));
    const nearbyEstimates = estimates.filter((latLng) => !pins.length || latLng.distanceTo(pins[0]) < 1000 * MAX_FIT_ESTIMATE_KM);
    const positions = [...pins, ...nearbyEstimates].map(({ lat, lng }) => [lat, lng]);
    if (positions.length) fitPositions(this.map, positions, MAX_FIT_ZOOM);
    else fitArea(this.map, this.#area);
  }
}
