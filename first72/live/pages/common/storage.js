// JSON values in localStorage, which a browser may block or find full.

/** Return the value stored under `name`, or null. */
export function readStoredValue(name) {
  try {
    return JSON.parse(localStorage.getItem(`first72 ${name}`));
  } catch {
    return null;
  }
}

/** Store `value` under `name`, and return whether that succeeded. */
export function writeStoredValue(name, value) {
  try {
    localStorage.setItem(`first72 ${name}`, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}
