// The searchable list of all photos.
import { createElement, getElement, renderList, setText } from "../common/dom.js";
import { formatNumber } from "../common/format.js";
import { fetchJson } from "./client.js";
import { navigate, route } from "./navigation.js";
import { createPhotoRow, PHOTO_STATUS_LABELS } from "./photo-row.js";

const PAGE_SIZE = 30;
const TYPING_DELAY_MS = 250;

const statusFilter = getElement("status-filter");
const queryInput = getElement("photo-query");
let pageCount = 1;
let requestCount = 0; // identifies the latest request, so that earlier responses are ignored
let typingTimer;
let volunteerFilter;

/** Show the `counts` of photos by status in the filter. */
export function renderStatusCounts(counts) {
  if (document.activeElement === statusFilter) return; // Changing an open list would close it on a phone.
  for (const option of [...statusFilter.options].slice(1)) {
    option.textContent = `${PHOTO_STATUS_LABELS[option.value]} (${formatNumber(counts[option.value])})`;
  }
}

/** Reset the filters if the route names another volunteer than the list shows. */
export function applyPhotoListRoute() {
  if (route.view !== "photos" || route.volunteer === volunteerFilter) return;
  volunteerFilter = route.volunteer;
  pageCount = 1;
  queryInput.value = "";
  statusFilter.value = volunteerFilter ? "pinned" : "";
  getElement("volunteer-filter").hidden = !volunteerFilter;
  setText("volunteer-filter-text", `Answered by ${route.volunteerName}.`);
  renderList(getElement("photo-results"), []);
}

/** Fetch and render every page that is shown. */
export async function refreshPhotoList() {
  const requestNumber = ++requestCount;
  const filters = Object.entries({ status: statusFilter.value, q: queryInput.value.trim(), volunteer: volunteerFilter });
  const parameters = { ...Object.fromEntries(filters.filter(([, value]) => value)), limit: PAGE_SIZE };
  const rows = [];
  let offset = 0;
  for (let pageIndex = 0; pageIndex < pageCount && offset !== null; pageIndex++) {
    const page = await fetchJson("photos", { ...parameters, offset });
    if (requestNumber !== requestCount) return;
    rows.push(...page.photos);
    offset = page.next;
  }
  renderList(getElement("photo-results"), rows, createPhotoRow);
  getElement("no-photos").hidden = rows.length > 0;
  getElement("more-photos").hidden = offset === null;
}

function showPages(count) {
  pageCount = count;
  refreshPhotoList();
}

for (const [value, label] of Object.entries({ "": "All photos", ...PHOTO_STATUS_LABELS })) {
  statusFilter.append(createElement("option", { value }, label));
}
statusFilter.onchange = () => showPages(1);
queryInput.oninput = () => {
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => showPages(1), TYPING_DELAY_MS);
};
getElement("more-photos").onclick = () => showPages(pageCount + 1);
getElement("clear-volunteer-filter").onclick = () => navigate({ view: "photos" });
