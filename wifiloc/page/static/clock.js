// The device's clock, as this browser can tell it, also while the connection is down.

export class DeviceClock {
  constructor() {
    this.setBackMs = 0;
  }

  /** Unlike performance.now(), it runs on while a phone sleeps. Call it often: it never steps back. */
  wallS() {
    const [dateMs, uptimeMs, last] = [Date.now(), performance.now(), this.last];
    if (last && dateMs < last.dateMs) this.setBackMs += last.dateMs - dateMs + uptimeMs - last.uptimeMs;
    this.last = { dateMs, uptimeMs };
    return (dateMs + this.setBackMs) / 1000;
  }

  /** The device read its clock between the asking and the answer, which bounds how far ahead it is. */
  observe(state) {
    const wallS = this.wallS();
    const tookS = (performance.now() - state.askedMs) / 1000;
    const [least, most] = [state.now_s - wallS, state.now_s - wallS + tookS];
    // Where the bounds disagree, a clock has drifted or paused.
    const agrees = state.clock === this.name && least <= this.mostS && most >= this.leastS;
    this.leastS = agrees ? Math.max(least, this.leastS) : least;
    this.mostS = agrees ? Math.min(most, this.mostS) : most;
    if (!agrees) this.lastS = Math.min(this.lastS, state.now_s);
    if (state.clock !== this.name) Object.assign(this, { name: state.clock, lastS: -Infinity });
  }

  /** For an action whose finger landed at this `performance.now()`. Times never go back. */
  stamp(landedMs) {
    const wallS = this.wallS() - (performance.now() - landedMs) / 1000;
    this.lastS = Math.max(this.lastS, wallS + (this.leastS + this.mostS) / 2);
    return { clock: this.name, time_s: this.lastS };
  }
}
