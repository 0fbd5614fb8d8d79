// The coordinator's page: builds the views, and polls for the data of the visible one.
import { ApiError, sleep } from "../common/api.js";
import { getElement, setText } from "../common/dom.js";
import { ignoreRepeatedInput } from "../common/repeat-filter.js";
import { fetchJson, saveKey } from "./client.js";
import { showStartupReport } from "./imports.js";
import { route, startNavigation } from "./navigation.js";
import { refreshForecast, renderOverview } from "./overview.js";
import { refreshPeople } from "./people.js";
import { PhotoDetails } from "./photo-details.js";
import { applyPhotoListRoute, refreshPhotoList, renderStatusCounts } from "./photo-list.js";
import { PinMap } from "./pin-map.js";
import { renderLinks } from "./sharing.js";

const POLL_INTERVAL_SECONDS = 3;
const SLOW_POLL_INTERVAL_SECONDS = 12; // for responses that grow with the activation

let pinMap;
let photoDetails;
let status = { audit: [] };
let isSlowPollDue = true;
let slowPollTime = 0;
let wakePoller = () => {};

function refreshView() {
  const refreshers = { overview: refreshForecast, photos: refreshPhotoList, people: refreshPeople };
  return route.view === "photo" ? photoDetails.refresh(status.audit) : refreshers[route.view]?.();
}

async function refreshPage() {
  const isSlowPoll = isSlowPollDue || Date.now() - slowPollTime > SLOW_POLL_INTERVAL_SECONDS * 1000;
  isSlowPollDue = false;
  if (isSlowPoll) slowPollTime = Date.now();
  status = await fetchJson("status", pinMap.getCursors(isSlowPoll));
  renderOverview(status);
  renderStatusCounts(status.counts);
  pinMap.applyChanges(status);
  if (isSlowPoll || route.view === "photo") await refreshView();
}

function requestRefresh() {
  isSlowPollDue = true;
  wakePoller();
}

async function pollForever() {
  for (;;) {
    const wakeup = new Promise((resolve) => (wakePoller = resolve));
    if (!document.hidden) await refreshPage().catch(showError);
    await Promise.race([wakeup, sleep(POLL_INTERVAL_SECONDS)]);
  }
}

function showError(error) {
  if (!(error instanceof ApiError)) return reportError(error);
  const isKeyRefused = error.status === 401 || error.status === 403;
  setText("refusal", isKeyRefused ? "This link does not work. Open all of the coordinator's link that first72 serve printed." : error.message);
}

async function startPage() {
  renderLinks(await fetchJson("keys"));
  saveKey();
  const settings = await fetchJson("map");
  getElement("rehearsal").hidden = !settings.is_rehearsal;
  document.querySelector("main").hidden = document.querySelector("nav").hidden = false;
  pinMap = new PinMap(settings);
  photoDetails = new PhotoDetails(pinMap, settings.radius_km);
  addEventListener("routechange", () => {
    photoDetails.applyRoute();
    pinMap.applyRoute();
    applyPhotoListRoute();
    refreshView();
  });
  addEventListener("datachange", requestRefresh);
  document.addEventListener("visibilitychange", requestRefresh);
  startNavigation();
  showStartupReport();
  pollForever();
}

// Event handlers let a refused request reject, and its message is shown here.
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  showError(event.reason);
});
addEventListener("hashchange", () => location.reload());
ignoreRepeatedInput();
startPage().catch(showError);
