// The list of volunteers.
import { askConfirmation } from "../common/confirmation.js";
import { createButton, createElement, getElement, renderList, setText } from "../common/dom.js";
import { formatCount, formatDistance, formatNumber, formatPercent } from "../common/format.js";
import { fetchJson, postChange } from "./client.js";
import { navigate } from "./navigation.js";

const MAX_ROW_COUNT = 50;

let volunteers = [];

const formatName = ({ volunteer, name }) => `${name || "No name"} (${volunteer})`;

export async function refreshPeople() {
  volunteers = await fetchJson("volunteers");
  renderPeople();
}

function renderPeople() {
  const sortKey = getElement("volunteer-order").value;
  const query = getElement("volunteer-query").value.toLowerCase();
  const rows = volunteers
    .filter((record) => formatName(record).toLowerCase().includes(query))
    .sort((a, b) => b[sortKey] - a[sortKey])
    .slice(0, MAX_ROW_COUNT)
    .map((record) => [record.volunteer, formatName(record), describeVolunteer(record), record.set_aside]);
  renderList(getElement("volunteers"), rows, createVolunteerRow);
  setText("volunteer-count", volunteers.length ? `Showing ${rows.length} of ${formatNumber(volunteers.length)}.` : "Nobody has joined yet.");
}

function describeVolunteer({ online, set_aside, answers, sigma_km, blunder_rate }) {
  const isMeasured = answers > 0 && !set_aside && sigma_km !== null;
  const facts = [
    set_aside ? "Set aside" : online && "Online",
    formatCount(answers, "answer"),
    isMeasured && `±\u00a0${formatDistance(sigma_km)}`,
    isMeasured && `${formatPercent(blunder_rate)}\u00a0far\u00a0off`,
  ];
  return facts.filter(Boolean).join(" · ");
}

function createVolunteerRow([volunteer, name, description, isSetAside]) {
  return createElement(
    "div",
    { className: "volunteer" },
    createElement("div", {}, createElement("bdi", {}, name), createElement("small", {}, description)),
    createButton("Pins", () => navigate({ view: "photos", volunteer, volunteerName: name })),
    createButton(isSetAside ? "Restore" : "Set aside", () => setAside(volunteer, name, !isSetAside)),
  );
}

async function setAside(volunteer, name, aside) {
  const question = `${name} will get no photos, and their answers will stop counting. Pins that do not hold without them are reopened.`;
  if (aside && !(await askConfirmation(question, "Set aside"))) return;
  const { reopened } = await postChange("set-aside", { volunteer, aside });
  const result = aside ? `is set aside. ${formatCount(reopened.length, "pin was", "pins were")} taken back and reopened` : "is restored";
  setText("set-aside-result", `${name} ${result}.`);
}

getElement("volunteer-query").oninput = getElement("volunteer-order").onchange = renderPeople;
