// The volunteer's page: join, then send any pending request, fetch a task and show it, in a loop.
import { ApiError, request, requestWithRetry, sleep } from "../common/api.js";
import { getElement, setText } from "../common/dom.js";
import { createMap } from "../common/map.js";
import { ignoreRepeatedInput } from "../common/repeat-filter.js";
import { showInactiveTab, showMessage } from "./screens.js";
import { clearState, InactiveTabError, isActiveTab, isPersistent, joinKey, state, updateState } from "./session.js";
import { TaskView } from "./task-view.js";
import { joinActivation } from "./welcome.js";

const TASK_EXPIRY_SECONDS = 3600; // by then the photo has another volunteer, and the task's duration is meaningless
const EXPIRY_CHECK_SECONDS = 5;
const NO_TASK_MESSAGES = {
  waiting: "There is no photo for you just now. Leave this page open, and the next will appear by itself.",
  "set-aside": "The coordinator has paused your account, so you will get no more photos. Contact them if that is a mistake.",
  finished: "You have seen every photo. Thank you! If this is a drill, you can close this page. New photos appear here.",
};

let settings;
let resolveAction = null;

/** Resolve to the request that the volunteer's next action makes, or to null if it makes none. */
const waitForAction = () => new Promise((resolve) => (resolveAction = resolve));

const isTaskExpired = () => state.task && !state.mark && Date.now() - state.handedAt > TASK_EXPIRY_SECONDS * 1000;

/** Send `state.unsent` until the server accepts or refuses it, and record the result. */
async function sendPendingRequest() {
  const { path, body } = state.unsent;
  showMessage("Sending…");
  setText("refusal", "");
  let changes = {};
  try {
    const note = isPersistent ? "Your answer is kept on this device." : "Keep this page open, or your answer is lost.";
    const response = await requestWithRetry(state.token, path, body, path === "api/answer" ? note : "");
    if (path === "api/answer") changes = { done: state.done + 1, lastAnswer: body };
    if (path === "api/undo") {
      const { lat, lon } = state.lastAnswer;
      const mark = lat === undefined ? null : [lat, lon];
      changes = { done: state.done - 1, lastAnswer: null, task: response, handedAt: Date.now(), mark };
    }
  } catch (error) {
    if (error.status === 401) throw error;
    setText("refusal", `That was not recorded. ${error.message}`);
    changes = { lastAnswer: null };
  }
  updateState({ unsent: null, ...changes });
}

/** Poll until there is a task and save it, or return the request of an action that comes first. */
async function fetchTask() {
  showMessage("Getting the next photo…");
  const action = waitForAction();
  for (;;) {
    updateState({ task: null });
    const result = await Promise.race([action, requestWithRetry(state.token, "api/task", {})]);
    if (result.path) return result;
    if (result.task) return updateState({ task: result, handedAt: Date.now() });
    showMessage(NO_TASK_MESSAGES[result.headers.get("First72-Reason") ?? "waiting"]);
    const undoRequest = await Promise.race([action, sleep(Number(result.headers.get("Retry-After")))]);
    if (undoRequest) return undoRequest;
  }
}

async function runTaskLoop() {
  settings = await requestWithRetry(state.token ?? joinKey, "api/map");
  getElement("rehearsal").hidden = !settings.is_rehearsal;
  const map = createMap(settings, { doubleClickZoom: false, keyboardPanDelta: 40 });
  if (!state.token) await joinActivation(map, settings.area);
  const taskView = new TaskView(map, (pendingRequest) => resolveAction(pendingRequest));
  for (;;) {
    if (state.unsent) await sendPendingRequest();
    let unsent = null;
    if (!state.task || isTaskExpired()) unsent = await fetchTask();
    if (!unsent) {
      taskView.show(state.task, settings);
      request(state.token, "api/map").then((latestSettings) => Object.assign(settings, latestSettings), () => {});
      unsent = await waitForAction();
    }
    updateState({ unsent, task: null, mark: null });
  }
}

function pauseIfExpired() {
  if (isTaskExpired()) showMessage("You have been away, so that photo went to someone else.", () => resolveAction?.(null));
}

function showFatalError(error) {
  if (error instanceof InactiveTabError) return showInactiveTab();
  if (!(error instanceof ApiError)) throw error;
  if (error.status !== 401 && state.token) return showMessage(error.message, () => location.reload());
  if (!state.token) return showMessage("This link does not work. Ask the coordinator for the volunteers' link, and open all of it.");
  showMessage("The server no longer knows you, perhaps because it was restored from a backup. Join again to go on.", () => {
    clearState();
    location.reload();
  });
}

getElement("undo").onclick = () => resolveAction?.({ path: "api/undo", body: { task: state.lastAnswer.task } });
ignoreRepeatedInput();
addEventListener("storage", () => isActiveTab() || showInactiveTab());
addEventListener("hashchange", () => location.reload());
addEventListener("focus", pauseIfExpired);
setInterval(pauseIfExpired, EXPIRY_CHECK_SECONDS * 1000);

runTaskLoop().catch(showFatalError);
