// What the coordinator can do to a photo in each status.
import { askConfirmation } from "../common/confirmation.js";
import { postChange } from "./client.js";
import { openPhoto } from "./navigation.js";

const URGENT_PRIORITY = 10;
const CLOSED_STATUSES = ["given_up", "irrelevant", "withdrawn"];

/** Return `[label, handler]` pairs for `details`, a response of GET /api/photo. The first is the likeliest. */
export function listActions(details, placement, isAudited) {
  const { photo, status, priority, pin, known } = details;
  const post = (path, fields) => () => postChange(path, { photo, ...fields });
  const postIfConfirmed = (path, question, label) => async () => (await askConfirmation(question, label)) && post(path)();
  const place = () => placement.start(photo, false);
  if (status === "merged") return [["Open the original", () => openPhoto(details.duplicate_of)], ["Split", post("split")]];
  if (status === "known") {
    const publish = post("verify", { lat: known[0], lon: known[1], audit: false, publish: true, force: true });
    return [["Correct position", place], ["Publish as a pin", publish]];
  }
  if (CLOSED_STATUSES.includes(status)) return [["Place by hand", place], ["Reopen", post("reopen")]];
  if (pin) {
    return [
      isAudited && ["Enter their report", () => placement.start(photo, true)],
      pin.status === "released" && ["Confirm", post("verify", { lat: pin.lat, lon: pin.lon, audit: false, force: true })],
      ["Move", place],
      ["Reopen", postIfConfirmed("reopen", "Responders will lose this pin, and volunteers will place the photo again.", "Reopen")],
      ["Withdraw", postIfConfirmed("withdraw", "Responders will lose this pin. You can reopen the photo later.", "Withdraw")],
    ].filter(Boolean);
  }
  return [
    priority < URGENT_PRIORITY && ["Make urgent", post("priority", { priority: URGENT_PRIORITY })],
    ["Place by hand", place],
    ["Withdraw", postIfConfirmed("withdraw", "Volunteers will no longer get this photo. You can reopen it later.", "Withdraw")],
  ].filter(Boolean);
}
