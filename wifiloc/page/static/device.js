// Sends requests to the device. URLs are relative, so they keep the token that is in the link.

const MIN_TIMEOUT_MS = 3000;
const MAX_TIMEOUT_MS = 12000;
const UPLOAD_TIMEOUT_MS = 120000; // an upload shows no progress once it is in the system's buffers

/** The device refused the request, so a retry would not help. */
export class Refusal extends Error {}
/** The link's token is no longer valid. */
export class Forbidden extends Error {}

// A request is aborted after this long without progress. It adapts, since a connection may just be slow.
let timeoutMs = MIN_TIMEOUT_MS;
const adaptTimeout = (ms) => (timeoutMs = Math.min(Math.max(ms, MIN_TIMEOUT_MS), MAX_TIMEOUT_MS));

function request(method, route, { type, body, responseType = "json", minTimeoutMs = 0 } = {}) {
  return new Promise((resolve, reject) => {
    const [xhr, sentMs] = [new XMLHttpRequest(), performance.now()];
    let timer = null;
    function restartTimer() {
      clearTimeout(timer);
      timer = setTimeout(() => {
        adaptTimeout(2 * timeoutMs);
        xhr.abort();
      }, Math.max(timeoutMs, minTimeoutMs));
    }
    xhr.onprogress = xhr.upload.onprogress = restartTimer;
    xhr.onloadend = () => {
      clearTimeout(timer);
      if (xhr.status) adaptTimeout(3 * (performance.now() - sentMs));
      const cause = xhr.response && xhr.response.error;
      if (xhr.status === 200 && xhr.response) resolve(xhr.response);
      else if (xhr.status === 403) reject(new Forbidden(cause));
      else reject(cause && xhr.status < 500 ? new Refusal(cause) : new Error(cause || "the device did not answer"));
    };
    xhr.open(method, route);
    xhr.responseType = responseType;
    if (type) xhr.setRequestHeader("Content-Type", type);
    xhr.send(body);
    restartTimer();
  });
}

export const get = (route) => request("GET", route);
export const download = (route) => request("GET", route, { responseType: "blob" });
export const act = (action, values = {}) => request("POST", action, { type: "application/json", body: JSON.stringify(values) });
export const upload = (body) => request("POST", "upload", { type: "application/octet-stream", body, minTimeoutMs: UPLOAD_TIMEOUT_MS });
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
