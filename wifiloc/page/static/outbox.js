// The survey's actions, from the finger's landing to the device's answer. They are sent in order,
// and each again and again. They wait in the browser's storage, so a reload or another tab takes over.

import { Refusal, act, pause } from "./device.js";
import { sentence, withStorage } from "./dom.js";

const RETRY_MS = 500;

export class Outbox {
  constructor(survey, onChange) {
    Object.assign(this, { prefix: `wifiloc-${survey}-`, onChange, sending: false, closed: false });
    this.pending = []; // those that no state has shown yet, answered or not
    this.refusals = new Map(); // by id, until the user has seen them
    this.known = new Set();
    this.waiters = new Map();
  }

  /** With `awaited`, the caller shows a refusal itself. */
  add(kind, values, awaited = false) {
    this.adopt();
    const id = crypto.getRandomValues(new Uint32Array(4)).join("-");
    const order = Math.max(Date.now(), ...this.pending.map((entry) => entry.order + 1));
    const entry = { kind, order, values: { ...values, id } };
    withStorage((storage) => storage.setItem(this.prefix + id, JSON.stringify(entry)));
    this.take([entry]);
    return awaited ? new Promise((resolve) => this.waiters.set(id, resolve)) : null;
  }

  adopt() {
    const stored = withStorage((storage) => Object.entries(storage)) || [];
    const entries = stored.filter(([key]) => key.startsWith(this.prefix)).map(([, text]) => JSON.parse(text));
    this.take(entries.filter((entry) => !this.known.has(entry.values.id)));
  }

  take(entries) {
    for (const entry of entries) this.known.add(entry.values.id);
    this.pending = [...this.pending, ...entries].sort((a, b) => a.order - b.order);
    if (!this.sending) this.sendAll();
  }

  get unanswered() {
    return this.pending.filter((entry) => !entry.answeredMs);
  }

  async sendAll() {
    this.sending = true;
    while (this.unanswered.length && !this.closed) {
      const [entry] = this.unanswered;
      try {
        this.settle(entry, await act(entry.kind, entry.values));
      } catch (error) {
        if (error instanceof Refusal) this.settle(entry, { refused: true, message: sentence(error.message) });
        else await pause(RETRY_MS);
      }
    }
    this.sending = false;
  }

  /** A refused action stays in the storage until it is dismissed, so a reload is refused again. */
  settle(entry, answer) {
    const { id } = entry.values;
    entry.answeredMs = performance.now();
    if (answer.refused && !this.waiters.has(id)) this.refusals.set(id, answer.message);
    else this.forget(id);
    if (this.waiters.has(id)) this.waiters.get(id)(answer);
    this.onChange();
  }

  forget(id) {
    withStorage((storage) => storage.removeItem(this.prefix + id));
  }

  dismiss() {
    for (const id of this.refusals.keys()) this.forget(id);
    this.refusals.clear();
  }

  /** A state that was asked for then shows all that was answered before. */
  shownAt(askedMs) {
    this.pending = this.pending.filter((entry) => !(entry.answeredMs <= askedMs));
    this.adopt();
  }
}
