// Requests to the device. Addresses are relative, so they keep the token that is in the link.

const TIMEOUT_MS = 4000;
const SLOW_TIMEOUT_MS = 120000;

export class Refusal extends Error {}

async function request(route, options, timeoutMs) {
  const abort = new AbortController();
  const timer = setTimeout(() => abort.abort(), timeoutMs);
  try {
    const response = await fetch(route, { ...options, signal: abort.signal });
    const answer = await response.json();
    if (!response.ok) throw new Refusal(answer.error);
    return answer;
  } finally {
    clearTimeout(timer);
  }
}

const send = (route, type, body) =>
  request(route, { method: "POST", headers: { "Content-Type": type }, body }, SLOW_TIMEOUT_MS);

export const get = (route) => request(route, {}, TIMEOUT_MS);
export const act = (action, values = {}) => send(action, "application/json", JSON.stringify(values));
export const upload = (file) => send("upload", "application/octet-stream", file);
export const causeOf = (error) => (error instanceof Refusal ? error.message : "the device did not answer");
