// Estimates the device's clock, so that actions can be timed even while the connection is down.

export class DeviceClock {
  constructor() {
    this.setBackMs = 0;
  }

  /** Unlike performance.now(), this time runs while a phone sleeps. If called often, it never steps back. */
  wallS() {
    const [dateMs, uptimeMs, last] = [Date.now(), performance.now(), this.last];
    if (last && dateMs < last.dateMs) this.setBackMs += last.dateMs - dateMs + uptimeMs - last.uptimeMs;
    this.last = { dateMs, uptimeMs };
    return (dateMs + this.setBackMs) / 1000;
  }

  /** The device read its clock between the request and the response, which bounds its offset from ours. */
  observe(state) {
    const wallS = this.wallS();
    const tookS = (performance.now() - state.askedMs) / 1000;
    const [minS, maxS] = [state.now_s - wallS, state.now_s - wallS + tookS];
    // If the new bounds miss the old ones, a clock has drifted or paused, so the old ones are dropped.
    const agrees = state.clock === this.name && minS <= this.maxOffsetS && maxS >= this.minOffsetS;
    this.minOffsetS = agrees ? Math.max(minS, this.minOffsetS) : minS;
    this.maxOffsetS = agrees ? Math.min(maxS, this.maxOffsetS) : maxS;
    if (!agrees) this.lastS = Math.min(this.lastS, state.now_s);
    if (state.clock !== this.name) Object.assign(this, { name: state.clock, lastS: -Infinity });
  }

  /** The device's time of an action that the user made at this `performance.now()`. It never decreases. */
  stamp(landedMs) {
    const wallS = this.wallS() - (performance.now() - landedMs) / 1000;
    this.lastS = Math.max(this.lastS, wallS + (this.minOffsetS + this.maxOffsetS) / 2);
    return { clock: this.name, time_s: this.lastS };
  }
}
