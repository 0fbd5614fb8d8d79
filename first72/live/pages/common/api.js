// The HTTP client.
import { setText } from "./dom.js";

const TIMEOUT_SECONDS = 20;
const MAX_BACKOFF_SECONDS = 8;
export const TRANSFER_TIMEOUT_SECONDS = 600;

/** A failed request. `status` is 0 if no response arrived; `body` is the JSON of the error response. */
export class ApiError extends Error {
  constructor(status, body = {}, retryAfterSeconds = 0) {
    super(body.detail ?? (status ? "The server is not answering." : "No connection."));
    Object.assign(this, { status, body, retryAfterSeconds });
  }

  get isTransient() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

/** POST `body` to `path` with `key`, or GET it without a body. Return the JSON, a Blob, or the headers of a 204. */
export async function request(key, path, body, timeoutSeconds = TIMEOUT_SECONDS) {
  try {
    // The URL is relative, so that a proxy can serve the pages under a path prefix.
    const response = await fetch(path.replace(/^\//, ""), {
      method: body === undefined ? "GET" : "POST",
      headers: { Authorization: `Bearer ${encodeURIComponent(key)}` },
      body: body instanceof Blob ? body : JSON.stringify(body),
      signal: AbortSignal.timeout?.(timeoutSeconds * 1000),
    });
    const { status, headers } = response;
    if (!response.ok) throw new ApiError(status, await response.json().catch(() => ({})), Number(headers.get("Retry-After")));
    if (status === 204) return { headers };
    return await (headers.get("Content-Type")?.includes("json") ? response.json() : response.blob());
  } catch (error) {
    throw error instanceof ApiError ? error : new ApiError(0);
  }
}

/** Repeat `request` with exponential backoff until it succeeds or is refused. Meanwhile show the error and `note`. */
export async function requestWithRetry(key, path, body, note = "") {
  for (let backoffSeconds = 1; ; backoffSeconds = Math.min(2 * backoffSeconds, MAX_BACKOFF_SECONDS)) {
    try {
      const response = await request(key, path, body);
      setText("connection-error", "");
      return response;
    } catch (error) {
      setText("connection-error", error.isTransient ? `${error.message} ${note} Trying again…` : "");
      if (!error.isTransient) throw error;
      await sleep(error.retryAfterSeconds || backoffSeconds);
    }
  }
}

/** Return a loaded image element for `url`: a path on this server, which needs `key`, or an external link. */
export async function loadImage(key, url) {
  const isStored = url.startsWith("/");
  const source = isStored ? URL.createObjectURL(await request(key, url, undefined, TRANSFER_TIMEOUT_SECONDS)) : url;
  try {
    return await new Promise((resolve, reject) => {
      const image = new Image();
      Object.assign(image, { referrerPolicy: "no-referrer", alt: "", onload: () => resolve(image), onerror: reject });
      image.src = source;
    });
  } finally {
    if (isStored) URL.revokeObjectURL(source);
  }
}
