// Requests with the coordinator's key.
import { requestWithRetry } from "../common/api.js";
import { setText } from "../common/dom.js";
import { readStoredValue, writeStoredValue } from "../common/storage.js";

const KEY_ENTRY = `coordinator ${location.pathname}`;

export const coordinatorKey = location.hash.slice(1) || readStoredValue(KEY_ENTRY) || "";

/** Move the key from the address bar, where screenshots would show it, to storage, unless storage is blocked. */
export function saveKey() {
  if (writeStoredValue(KEY_ENTRY, coordinatorKey)) history.replaceState(null, "", location.pathname);
}

/** GET `/api/path` with the query `parameters`. */
export const fetchJson = (path, parameters) =>
  requestWithRetry(coordinatorKey, `api/${path}${parameters ? `?${new URLSearchParams(parameters)}` : ""}`);

/** POST `body` to `/api/path`, then dispatch "datachange" so that the page refreshes. Rejects if it is refused. */
export async function postChange(path, body) {
  setText("refusal", "");
  const response = await requestWithRetry(coordinatorKey, `api/${path}`, body, "Your change is not saved yet.");
  dispatchEvent(new Event("datachange"));
  return response;
}
