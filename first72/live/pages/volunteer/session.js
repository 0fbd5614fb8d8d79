// The volunteer's state, which survives a reload. Only the tab that was opened last may change it.
import { readStoredValue, writeStoredValue } from "../common/storage.js";

export const joinKey = location.hash.slice(1);
const OWNER_ENTRY = `${joinKey} tab`;
const tabId = Math.random();

export class InactiveTabError extends Error {}

/** Whether the state is saved in the browser. */
export let isPersistent = writeStoredValue(OWNER_ENTRY, tabId);

/**
 * `token`: the volunteer's key. `done`: the count of accepted answers. `task`, `handedAt`: the current task and the
 * time of its assignment. `mark`: the position marked for it. `unsent`: a request `{path, body}` that the server has not
 * acknowledged. `lastAnswer`: the body of the answer that can be undone.
 */
export const state = { done: 0, ...readStoredValue(joinKey) };

const wasOwner = isPersistent;
export const isActiveTab = () => !wasOwner || (readStoredValue(OWNER_ENTRY) ?? tabId) === tabId;

/** Apply and save `changes`, or throw InactiveTabError if another tab has taken over. */
export function updateState(changes) {
  if (!isActiveTab()) throw new InactiveTabError();
  isPersistent = writeStoredValue(joinKey, Object.assign(state, changes));
}

export const clearState = () => writeStoredValue(joinKey, null);
