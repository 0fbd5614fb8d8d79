// The links for volunteers and responders, and the downloads.
import { request, TRANSFER_TIMEOUT_SECONDS } from "../common/api.js";
import { createButton, createElement, getElement } from "../common/dom.js";
import { coordinatorKey } from "./client.js";

/** Show the links that hold the `join_key` and the `read_key`. */
export function renderLinks({ join_key, read_key }) {
  const getFeedUrl = (name) => Object.assign(new URL(`api/${name}.geojson`, location), { username: "read", password: read_key });
  getElement("join-link").value = new URL(`./#${join_key}`, location);
  getElement("pin-feed").value = getFeedUrl("pins");
  getElement("estimate-feed").value = getFeedUrl("estimates");
  getElement("read-key").value = read_key;
  getElement("loopback-warning").hidden = !["localhost", "127.0.0.1", "[::1]"].includes(location.hostname);
}

function createCopyButton(input) {
  const button = createButton("Copy", async () => {
    await navigator.clipboard.writeText(input.value);
    button.textContent = "Copied";
  });
  button.onblur = () => (button.textContent = "Copy");
  return button;
}

const startDownload = (href, fileName) => createElement("a", { href, download: fileName }).click();

async function downloadFile(fileName) {
  const content = await request(coordinatorKey, `api/${fileName}`, undefined, TRANSFER_TIMEOUT_SECONDS);
  startDownload(URL.createObjectURL(content instanceof Blob ? content : new Blob([JSON.stringify(content)])), fileName);
}

for (const button of document.querySelectorAll("[data-file]")) button.onclick = () => downloadFile(button.dataset.file);
for (const input of document.querySelectorAll("[readonly]")) {
  input.onfocus = () => input.select();
  // Browsers have no clipboard API over plain HTTP.
  if (navigator.clipboard) input.closest(".button-row").append(createCopyButton(input));
}
// The archive may exceed the browser's memory, so the browser streams it from a single-use link.
getElement("download-everything").onclick = async () => {
  const { url } = await request(coordinatorKey, "api/download-link", {});
  startDownload(url.replace(/^\//, ""), "everything.zip");
};
