// Surveying: each tap goes to the device, which times it and writes it down.

import { act, causeOf } from "./device.js";
import { $, circle, lines, sentence, setText } from "./dom.js";
import { PlanForm } from "./plan_form.js";

const CLOCK_SAMPLES = 25;
const SILENT_S = 35; // a phone may scan only every 30 s
const HINTS = {
  "way-walk": "Tap where you are to start a walk.",
  "way-stand": "Stand still, and tap where you are.",
};

export class SurveyMode {
  constructor(map, floors) {
    Object.assign(this, { map, floors, state: null, aheadS: [], queue: Promise.resolve() });
    this.form = new PlanForm(map, floors);
    map.onTap = (xyM) => (this.form.open ? this.form.tap(xyM) : this.tap(xyM));
    floors.onChoose = () => this.endIfBusy();
    $("end").onclick = () => this.send("end");
    $("undo").onclick = () => this.send("undo");
    $("add-plan").onclick = () => {
      this.endIfBusy();
      this.form.start();
    };
    for (const [id, hint] of Object.entries(HINTS)) {
      $(id).onchange = () => this.endIfBusy().then(() => setText("message", hint));
    }
    setText("message", HINTS["way-walk"]);
  }

  endIfBusy() {
    return this.state && this.state.here ? this.send("end") : this.queue;
  }

  tap([x_m, y_m]) {
    if (!this.state || !this.floors.current) return setText("message", "Not connected, so that tap was not saved.", true);
    const { building, floor } = this.floors.current;
    // The device refuses a tap that the network has held up for long, by this estimate of its clock.
    const sent_s = performance.now() / 1000 + Math.max(...this.aheadS);
    this.send($("way-walk").checked ? "tap" : "stand", { building, floor, x_m, y_m, sent_s });
  }

  /** In order, or an undo could overtake its tap. */
  send(action, values) {
    this.queue = this.queue.then(() => act(action, values)).then(
      (answer) => setText("message", answer.message),
      (error) => setText("message", sentence(causeOf(error)), true));
    return this.queue;
  }

  async show(state) {
    const { floors, form } = this;
    if (this.instance !== state.instance) {
      if (this.instance) setText("message", "Resumed. Tap where you are to start a new walk.");
      if (state.last_floor !== null) floors.wanted = state.last_floor;
      Object.assign(this, { instance: state.instance, aheadS: [] });
    }
    this.aheadS = [state.now_s - state.receivedS, ...this.aheadS].slice(0, CLOCK_SAMPLES);
    form.maxBytes = state.max_image_bytes;
    if (!floors.list.length && !form.open) form.start();
    if (!form.open) await floors.syncMap(state);
    this.state = state;
    this.describe(state);
  }

  disconnect() {
    this.state = null;
    setText("doing", "Not connected");
    setText("radio", "");
  }

  describe({ walk, point, point_done, quiet_s, outage, can_undo }) {
    const overdue = Boolean(walk) && walk.since_s > 0.75 * walk.most_s;
    if (point) setText("doing", `Scan ${point.count} of ${point.wanted}`);
    else if (walk) setText("doing", `${overdue ? "Tap now" : "Walking"}, ${Math.floor(walk.since_s)} s`, overdue);
    else setText("doing", "Ready");
    if (this.standing && !point && point_done) setText("message", "The point is recorded. Move on, and tap again.");
    this.standing = Boolean(point);
    const area = this.floors.area;
    setText("covered", area ? `${Math.round(area.area_m2).toLocaleString()} m² covered` : "");
    setText("end", point ? "Stop" : "End walk");
    $("end").disabled = !walk && !point;
    $("undo").disabled = !can_undo;
    const heard = quiet_s === null ? "No Wi-Fi scan yet." : `Last Wi-Fi scan ${Math.floor(quiet_s)} s ago.`;
    setText("radio", outage ? sentence(outage) : heard, Boolean(outage) || quiet_s > SILENT_S);
  }

  marks() {
    const { area, shown } = this.floors;
    if (this.form.open) return this.form.marks();
    if (!area) return [];
    const toPx = (xyM) => this.map.toPx(xyM);
    const here = this.state && this.state.here;
    const endsPx = [...area.legs_m, ...area.missed_m].flat().map(toPx);
    return [
      lines("leg", area.legs_m.map((leg) => leg.map(toPx))),
      lines("missed", area.missed_m.map((leg) => leg.map(toPx))),
      ...endsPx.map((px) => circle("turn", px, 3)),
      ...area.points_m.map((xyM) => circle("point", toPx(xyM), 5)),
      ...(here && here.floor === shown ? [circle("here", toPx(here.xy_m), 8)] : []),
    ];
  }
}
