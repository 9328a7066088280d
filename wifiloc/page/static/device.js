// Requests to the device. Addresses are relative, so they keep the token that is in the link.

const LEAST_PATIENCE_MS = 3000;
const MOST_PATIENCE_MS = 12000;
const UPLOAD_PATIENCE_MS = 120000; // an upload shows no progress once it is in the system's buffers

/** The device has answered, and will give the same answer again. */
export class Refusal extends Error {}
/** The link's token is no longer the device's. */
export class Forbidden extends Error {}

// How long a request may make no progress. It follows the connection, which may be only slow.
let patienceMs = LEAST_PATIENCE_MS;
const setPatience = (ms) => (patienceMs = Math.min(Math.max(ms, LEAST_PATIENCE_MS), MOST_PATIENCE_MS));

function request(method, route, { type, body, responseType = "json", leastMs = 0 } = {}) {
  return new Promise((resolve, reject) => {
    const [xhr, sentMs] = [new XMLHttpRequest(), performance.now()];
    let timer = null;
    function wait() {
      clearTimeout(timer);
      timer = setTimeout(() => (setPatience(2 * patienceMs), xhr.abort()), Math.max(patienceMs, leastMs));
    }
    xhr.onprogress = xhr.upload.onprogress = wait;
    xhr.onloadend = () => {
      clearTimeout(timer);
      if (xhr.status) setPatience(3 * (performance.now() - sentMs));
      const cause = xhr.response && xhr.response.error;
      if (xhr.status === 200 && xhr.response) resolve(xhr.response);
      else if (xhr.status === 403) reject(new Forbidden(cause));
      else reject(cause && xhr.status < 500 ? new Refusal(cause) : new Error(cause || "the device did not answer"));
    };
    xhr.open(method, route);
    xhr.responseType = responseType;
    if (type) xhr.setRequestHeader("Content-Type", type);
    xhr.send(body);
    wait();
  });
}

export const get = (route) => request("GET", route);
export const download = (route) => request("GET", route, { responseType: "blob" });
export const act = (action, values = {}) => request("POST", action, { type: "application/json", body: JSON.stringify(values) });
export const upload = (body) => request("POST", "upload", { type: "application/octet-stream", body, leastMs: UPLOAD_PATIENCE_MS });
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
