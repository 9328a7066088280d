// The queue of the survey's actions. They are sent in order, and each is retried until it is answered.
// The queue is in the browser's storage, so that it survives a reload and another tab can take it over.

import { Refusal, act, pause } from "./device.js";
import { sentence, withStorage } from "./dom.js";

const RETRY_MS = 500;

export class Outbox {
  constructor(survey, onChange) {
    Object.assign(this, { prefix: `wifiloc-${survey}-`, onChange, sending: false, closed: false });
    this.pending = []; // the actions, answered or not, whose effect no polled state has shown yet
    this.refusals = new Map(); // messages by id, until the user dismisses them
    this.known = new Set();
    this.waiters = new Map();
  }

  /** With `awaited` it returns a promise of the answer, and the caller must show any refusal. */
  add(kind, values, awaited = false) {
    this.loadStored();
    const id = crypto.getRandomValues(new Uint32Array(4)).join("-");
    const order = Math.max(Date.now(), ...this.pending.map((entry) => entry.order + 1));
    const entry = { kind, order, values: { ...values, id } };
    withStorage((storage) => storage.setItem(this.prefix + id, JSON.stringify(entry)));
    this.enqueue([entry]);
    return awaited ? new Promise((resolve) => this.waiters.set(id, resolve)) : null;
  }

  loadStored() {
    const stored = withStorage((storage) => Object.entries(storage)) || [];
    const entries = stored.filter(([key]) => key.startsWith(this.prefix)).map(([, text]) => JSON.parse(text));
    this.enqueue(entries.filter((entry) => !this.known.has(entry.values.id)));
  }

  enqueue(entries) {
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
        this.onAnswer(entry, await act(entry.kind, entry.values));
      } catch (error) {
        if (error instanceof Refusal) this.onAnswer(entry, { refused: true, message: sentence(error.message) });
        else await pause(RETRY_MS);
      }
    }
    this.sending = false;
  }

  /** A refused action stays in the storage until it is dismissed, so that a reload shows the refusal again. */
  onAnswer(entry, answer) {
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

  /** Drops the actions that were answered before `askedMs`, since the state requested then includes them. */
  dropShown(askedMs) {
    this.pending = this.pending.filter((entry) => !(entry.answeredMs <= askedMs));
    this.loadStored();
  }
}
