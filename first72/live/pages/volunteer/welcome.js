// The first screen, where a volunteer joins.
import { requestWithRetry } from "../common/api.js";
import { getElement, onSubmit } from "../common/dom.js";
import { fitArea, toPosition } from "../common/map.js";
import { showMessage, showScreen } from "./screens.js";
import { joinKey, updateState } from "./session.js";

/** Ask for a name and a home position on `map`, which shows `area`. Then join, and save the token. */
export async function joinActivation(map, area) {
  const homeMarker = L.marker([0, 0], { interactive: false, keyboard: false });
  const markHome = ({ latlng }) => homeMarker.setLatLng(latlng).addTo(map);
  showScreen("welcome");
  fitArea(map, area);
  map.on("click", markHome);
  await new Promise((resolve) => onSubmit(getElement("welcome"), resolve));
  const home = map.hasLayer(homeMarker) ? toPosition(homeMarker.getLatLng()) : null;
  map.off("click", markHome).removeLayer(homeMarker);
  showMessage("Joining…");
  const { token } = await requestWithRetry(joinKey, "api/join", { name: getElement("name").value.trim(), home });
  updateState({ token });
}
