// One text box for town names, coordinates and map links. The server parses all three.
import { request } from "./api.js";
import { createButton, createElement, onSubmit } from "./dom.js";
import { formatCount } from "./format.js";

const TOWN_ZOOM = 13;
const countryNames = new Intl.DisplayNames("en", { type: "region" });

export class SearchBox {
  #input = createElement("input", { type: "search", placeholder: "Town, coordinates or map link", autocomplete: "off" });
  #results = createElement("div", { className: "search-results", role: "status" });
  #map;
  #key;
  #onPosition;
  #searchCount = 0; // identifies the latest search, so that earlier responses are ignored
  isPending = false;

  /** Build the box in `form`. It searches with `key`, moves `map` to a town, and passes coordinates to `onPosition`. */
  constructor(form, map, key, onPosition) {
    this.#map = map;
    this.#key = key;
    this.#onPosition = onPosition;
    this.#input.ariaLabel = this.#input.placeholder;
    form.append(this.#input, createElement("button", {}, "Find"), this.#results);
    map.attributionControl.addAttribution("GeoNames");
    onSubmit(form, () => this.#search(true));
    this.#input.oninput = ({ inputType }) => (inputType === "insertFromPaste" ? this.#search(false) : this.clearResults());
    this.#input.onchange = () => this.#search(false);
  }

  reset() {
    this.#input.value = "";
    this.clearResults();
  }

  clearResults() {
    this.#searchCount++;
    this.isPending = false;
    this.#results.replaceChildren();
  }

  /** Offer `towns` as buttons whose labels start with `prefix`. */
  showTowns(towns, prefix = "") {
    const buttons = towns.map((town) => {
      const details = `${town.country && countryNames.of(town.country)}, ${formatCount(town.population, "person", "people")}`;
      const button = createButton(`${prefix}${town.name} `, () => this.#goToTown(town));
      button.append(createElement("small", {}, details));
      return button;
    });
    this.#results.replaceChildren(...buttons);
  }

  #goToTown({ lat, lon }) {
    this.clearResults();
    this.#map.setView([lat, lon], TOWN_ZOOM, { animate: false });
    this.#map.getContainer().focus();
  }

  async #search(isSubmitted) {
    this.clearResults();
    const query = this.#input.value.trim();
    if (!query) return;
    const searchNumber = this.#searchCount;
    this.isPending = true;
    const result = await request(this.#key, `api/search?${new URLSearchParams({ q: query })}`).catch((error) => ({ error }));
    if (searchNumber !== this.#searchCount) return;
    this.isPending = false;
    if (result.error) this.#results.append(createElement("p", { className: "notice" }, result.error.message));
    else if (result.position) this.#onPosition(result.position, isSubmitted);
    else this.showTowns(result.towns);
  }
}
