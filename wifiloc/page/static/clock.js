// The device's clock, as this browser can tell it, also while the connection is down.

export class DeviceClock {
  /** The device read its clock between the asking and the answer, which bounds how far ahead it is. */
  observe(state) {
    const wallS = Date.now() / 1000; // unlike performance.now(), it runs on while a phone sleeps
    const tookS = (performance.now() - state.askedMs) / 1000;
    const [least, most] = [state.now_s - wallS, state.now_s - wallS + tookS];
    // Where the bounds disagree, a clock has drifted or paused.
    const agrees = state.clock === this.name && least <= this.mostS && most >= this.leastS;
    this.leastS = agrees ? Math.max(least, this.leastS) : least;
    this.mostS = agrees ? Math.min(most, this.mostS) : most;
    if (state.clock !== this.name) Object.assign(this, { name: state.clock, lastS: -Infinity });
  }

  /** For an action whose finger landed at this `performance.now()`. Times never go back. */
  stamp(landedMs) {
    const wallS = (Date.now() - (performance.now() - landedMs)) / 1000;
    this.lastS = Math.max(this.lastS, wallS + (this.leastS + this.mostS) / 2);
    return { clock: this.name, time_s: this.lastS };
  }
}
