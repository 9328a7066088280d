// The live map's mode, which draws the fix on its floor and describes it in the panel.

import { $, circle, lines, setText } from "./dom.js";

const JUMP_M = 8; // the trail is not drawn across a longer step
const FOLLOW_MARGIN = 0.12;
const STALE_MS = 1000;

export class LiveMode {
  constructor(map, floors) {
    Object.assign(this, { map, floors, state: null });
    this.follow(true);
    map.onPan = () => this.follow(false);
    floors.onChoose = () => this.follow(Boolean(this.state) && floors.shown === this.state.floor);
    $("follow").onclick = () => {
      this.follow(true);
      if (this.dotM()) map.centreOn(this.dotM());
    };
  }

  follow(following) {
    this.following = following;
    $("follow").setAttribute("aria-pressed", following);
  }

  dotM() {
    const { state, floors } = this;
    return state && state.floor === floors.shown && state.fix.x_m !== null ? [state.fix.x_m, state.fix.y_m] : null;
  }

  onState() {}

  show(state) {
    const { map, floors } = this;
    if (this.following && state.floor !== null && state.floor !== floors.shown) {
      const zoom = map.untouched ? null : map.pxPerM;
      floors.show(state.floor);
      if (zoom) map.zoom(zoom / map.pxPerM);
    }
    this.state = state;
    const dotM = this.following && this.dotM();
    if (dotM && !map.shows(dotM, map.untouched ? 0 : FOLLOW_MARGIN)) map.centreOn(dotM);
    map.outlines.mark(state.floor === floors.shown ? state.fix.zone : null);
    this.render(state);
    this.onTimer();
  }

  /** Marks an old fix. The round trip and the time since are tested separately, or a slow link would flicker. */
  onTimer() {
    if (!this.state) return;
    const { askedMs, receivedMs } = this.state;
    const ageMs = performance.now() - askedMs;
    if (Math.max(performance.now() - receivedMs, receivedMs - askedMs) < STALE_MS) return;
    document.body.dataset.status = "stale";
    setText("status", "Out of date");
    setText("detail", `This is from ${Math.round(ageMs / 1000)} s ago. The connection to the device is slow.`);
    setText("next-step", "");
  }

  /** A position that is no longer being updated must not stay on the map. */
  disconnect() {
    this.state = null;
    this.map.outlines.mark(null);
    document.body.dataset.status = "no_fix";
    setText("status", "Not connected");
    for (const id of ["where", "detail", "next-step", "late"]) setText(id, "");
    for (const id of ["zone", "position", "degrees", "error", "aps", "latency"]) setText(id, "–");
  }

  render({ fix, words, truth, latency }) {
    document.body.dataset.status = fix.status;
    setText("status", words.status);
    setText("where", words.floor);
    setText("detail", words.detail);
    setText("next-step", words.next_step);
    setText("zone", fix.zone || "–");
    $("zone").title = fix.zone || "";
    setText("run", fix.run || "");
    $("run-row").hidden = !fix.run;
    setText("position", fix.x_m === null ? "–" : `x ${fix.x_m.toFixed(1)} m, y ${fix.y_m.toFixed(1)} m`);
    const inDegrees = typeof fix.lat_deg === "number";
    setText("degrees", inDegrees ? `${fix.lat_deg.toFixed(6)}, ${fix.lon_deg.toFixed(6)}` : "–");
    setText("error", errorText(truth, fix));
    // A row that has once had a value stays, so that the panel does not jump.
    this.hadDegrees = this.hadDegrees || inDegrees;
    this.hadZone = this.hadZone || Boolean(fix.zone) || this.map.outlines.areas.some((area) => area.name);
    $("zone-row").hidden = $("zone-key").hidden = !this.hadZone;
    this.hadTruth = this.hadTruth || Boolean(truth);
    $("degrees-row").hidden = !this.hadDegrees;
    $("truth-row").hidden = $("truth-key").hidden = !this.hadTruth;
    setText("aps", `${fix.aps}`);
    const budget = latency && latency.budget;
    $("latency-row").hidden = !latency;
    setText("latency", budget ? budget.text : "–", Boolean(budget) && !budget.held);
    setText("late", budget ? `${latency.late.toLocaleString()} of ${latency.ticks.toLocaleString()} updates were late.` : "");
  }

  marks() {
    const { state, map } = this;
    if (!state) return [];
    const [dotM, toPx, marks] = [this.dotM(), (xyM) => map.toPx(xyM), []];
    const truthM = state.truth && state.truth.floor === this.floors.shown && state.truth.xy_m;
    if (dotM) {
      const outlineM = (state.ellipse_m || []).map(([x, y]) => [dotM[0] + x, dotM[1] + y]);
      if (outlineM.length) marks.push(lines("ellipse", [outlineM.map(toPx)], "Z"));
      marks.push(lines("trail", splitAtJumps(state.trail_m).map((line) => line.map(toPx))));
      if (truthM) marks.push(lines("miss", [[dotM, truthM].map(toPx)]));
    }
    if (truthM) marks.push(circle("truth", toPx(truthM), 5));
    if (dotM && state.fix.heading_rad !== null) marks.push(arrow(toPx(dotM), state.fix.heading_rad));
    if (dotM) marks.push(circle("dot", toPx(dotM), 8));
    return marks;
  }
}

function errorText(truth, fix) {
  if (!truth || fix.x_m === null) return "–";
  return truth.error_m === null ? `Wrong floor; it was ${truth.name}` : `${truth.error_m.toFixed(1)} m`;
}

function splitAtJumps(trailM) {
  const pieces = [];
  trailM.forEach(([x, y], at) => {
    if (!at || Math.hypot(x - trailM[at - 1][0], y - trailM[at - 1][1]) > JUMP_M) pieces.push([]);
    pieces[pieces.length - 1].push([x, y]);
  });
  return pieces;
}

function arrow([x, y], headingRad) {
  const corner = ([px, turnRad]) => [x + px * Math.cos(headingRad + turnRad), y - px * Math.sin(headingRad + turnRad)];
  return lines("heading", [[[23, 0], [12, 0.75], [12, -0.75]].map(corner)], "Z");
}
