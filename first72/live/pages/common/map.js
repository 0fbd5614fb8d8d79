// The base map. Positions are [lat, lon] arrays, and areas are [south, west, north, east].
import { addTileLayer, MAX_ZOOM } from "./tiles.js";

/** Return a Leaflet map with `options` in the element `#map`, showing the `tiles` and `area` of the map settings. */
export function createMap({ tiles, area }, options) {
  const map = L.map("map", { maxZoom: MAX_ZOOM, minZoom: 0, zoomControl: false, ...options });
  L.control.zoom({ position: "bottomright" }).addTo(map);
  L.control.scale({ imperial: false }).addTo(map);
  map.attributionControl.setPrefix(false);
  fitArea(map, area);
  addTileLayer(map, tiles);
  new ResizeObserver(() => map.invalidateSize()).observe(map.getContainer());
  map.on("layeradd", ({ layer }) => moveToVisibleWorld(map, layer));
  map.on("moveend", () => map.eachLayer((layer) => moveToVisibleWorld(map, layer)));
  return map;
}

export function fitArea(map, [south, west, north, east]) {
  map.invalidateSize().fitBounds([[south, west], [north, east]], { animate: false });
}

/** Fit `map` to `positions`, by the shorter way around the antimeridian, at no more than `maxZoom`. */
export function fitPositions(map, positions, maxZoom) {
  const bounds = positions.map(([lat, lon]) => [lat, unwrapLongitude(lon, positions[0][1])]);
  map.invalidateSize().fitBounds(bounds, { animate: false, maxZoom, padding: [30, 30] });
}

/** Return the position of the Leaflet `latLng`, with its longitude in [-180, 180]. */
export const toPosition = (latLng) => [Math.max(-90, Math.min(90, latLng.lat)), latLng.wrap().lng];

/** Return `lon` plus the multiple of 360 that brings it nearest to `referenceLon`. */
export const unwrapLongitude = (lon, referenceLon) => lon + 360 * Math.round((referenceLon - lon) / 360);

/** Move a point `layer` to the copy of the world that `map` shows, since the map repeats past the antimeridian. */
function moveToVisibleWorld(map, layer) {
  const latLng = layer.getLatLng?.();
  if (!latLng) return;
  const lon = unwrapLongitude(latLng.lng, map.getCenter().lng);
  if (lon !== latLng.lng) layer.setLatLng([latLng.lat, lon]);
}
