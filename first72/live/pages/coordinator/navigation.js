// The current view. Each is a history entry, so the browser's Back button returns to the previous one.
import { setText } from "../common/dom.js";

/** `view` is the `data-view` of the visible sections; `photo` and `volunteer` are its parameters. */
export let route = { view: "overview" };

export function navigate(newRoute) {
  history.pushState(newRoute, "");
  showRoute(newRoute);
  scrollTo(0, 0);
}

export const openPhoto = (photo) => navigate({ view: "photo", photo });

export function startNavigation() {
  for (const button of document.querySelectorAll("[data-target]")) {
    button.onclick = () => navigate({ view: button.dataset.target });
  }
  addEventListener("popstate", ({ state }) => showRoute(state ?? { view: "overview" }));
  history.replaceState(route, "");
  showRoute(route);
}

function showRoute(newRoute) {
  route = newRoute;
  document.body.dataset.currentView = route.view;
  for (const section of document.querySelectorAll("[data-view]")) section.hidden = section.dataset.view !== route.view;
  for (const tab of document.querySelectorAll("nav button")) tab.ariaCurrent = tab.dataset.target === route.view ? "page" : null;
  setText("refusal", "");
  dispatchEvent(new Event("routechange"));
}
