// Adding photos, and the report of what became of each file or row.
import { request, TRANSFER_TIMEOUT_SECONDS } from "../common/api.js";
import { createElement, getElement, onSubmit, renderList, setText } from "../common/dom.js";
import { formatCount, formatNumber } from "../common/format.js";
import { coordinatorKey, fetchJson } from "./client.js";

const PAGE_SIZE = 100;
// In the order of the report: what needs attention comes first.
const OUTCOME_LABELS = {
  left_out: "left out",
  questioned: "questioned",
  merged: "merged",
  geotagged: "pinned by GPS",
  known: "for measuring",
  added: "added",
  unchanged: "already here",
};

/** Show the report of what the server read at its start, and announce any omissions on the first screen. */
export async function showStartupReport() {
  const { report } = await fetchJson("imports");
  if (report.length) renderReport("Read when the server started", report);
  const leftOutCount = report.filter((entry) => entry.outcome === "left_out").length;
  setText("left-out-text", `${formatCount(leftOutCount, "file or row was", "files or rows were")} left out.`);
  getElement("left-out").hidden = !leftOutCount;
  getElement("left-out").lastElementChild.addEventListener("click", () => (getElement("left-out").hidden = true));
}

function renderReport(title, report, rowCount = PAGE_SIZE) {
  const groups = Object.entries(OUTCOME_LABELS)
    .map(([outcome, label]) => ({ label, entries: report.filter((entry) => entry.outcome === outcome) }))
    .filter(({ entries }) => entries.length);
  Object.assign(getElement("import-title"), { hidden: false, textContent: title });
  const counts = groups.map(({ label, entries }) => `${formatNumber(entries.length)} ${label}`);
  setText("import-summary", `${counts.join(", ") || "No photo was found"}.`);
  const entries = groups.flatMap((group) => group.entries).slice(0, rowCount);
  renderList(getElement("import-report"), [...entries.entries()], ([, { source, outcome, detail }]) =>
    createElement("li", {}, `${source}: `, createElement("b", {}, OUTCOME_LABELS[outcome]), detail && createElement("small", {}, detail)));
  getElement("more-imports").hidden = report.length <= rowCount;
  getElement("more-imports").onclick = () => renderReport(title, report, rowCount + PAGE_SIZE);
}

/** Post each of `uploads`, a list of `{source, path, body}`, and show and return their joint report. */
async function importPhotos(uploads) {
  const reports = [];
  const warnBeforeUnload = (event) => event.preventDefault();
  addEventListener("beforeunload", warnBeforeUnload);
  getElement("files").disabled = true;
  getElement("left-out").hidden = true; // Its report is about to be replaced.
  for (const [index, { source, path, body }] of uploads.entries()) {
    setText("import-summary", `Adding ${index + 1} of ${uploads.length}…`);
    try {
      reports.push((await request(coordinatorKey, path, body, TRANSFER_TIMEOUT_SECONDS)).report);
    } catch (error) {
      reports.push({ source, outcome: "left_out", detail: `${error.message}${error.isTransient ? " Add it again." : ""}` });
    }
  }
  removeEventListener("beforeunload", warnBeforeUnload);
  getElement("files").disabled = false;
  renderReport("Just added", reports.flat());
  dispatchEvent(new Event("datachange"));
  return reports.flat();
}

getElement("files").onchange = async ({ target }) => {
  const known = getElement("known-only").checked;
  const toUpload = (file) => ({ source: file.name, path: `api/upload?${new URLSearchParams({ name: file.name, known })}`, body: file });
  if (target.files.length) await importPhotos([...target.files].map(toUpload));
  target.value = "";
  getElement("known-only").checked = false; // Left checked, it would withhold the pins of the next import.
};

onSubmit(getElement("link-form"), async () => {
  const image = getElement("link").value;
  const body = [{ photo: image, image, text: getElement("link-caption").value }];
  const [entry] = await importPhotos([{ source: image, path: "api/photos", body }]);
  if (entry.outcome !== "left_out") getElement("link-form").reset();
});
