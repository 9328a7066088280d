// The survey's mode. It shows the state that the device holds, and the actions that are still being sent.

import { AreaForm } from "./area_form.js";
import { DeviceClock } from "./clock.js";
import { $, circle, counted, label, lines, setText } from "./dom.js";
import { Outbox } from "./outbox.js";
import { PlanForm } from "./plan_form.js";

const STEP_KINDS = ["tap", "stand"]; // the actions that Undo takes back
const SLOW_MS = 1000;
const SILENT_MS = 4000;
const SECOND_TRY_MS = 5000; // a tap this soon after a rejected one marks the same turn
const MAX_LABELS = 200;

export class SurveyMode {
  constructor(map, floors, refresh) {
    Object.assign(this, { map, floors, refresh, state: null, connected: true, notice: null });
    this.clock = new DeviceClock();
    this.form = new PlanForm(map, floors, this);
    this.areaForm = new AreaForm(map, floors, this);
    map.onTap = (xyM, landedMs) => {
      if (this.form.task) this.form.tap(xyM);
      else if (this.areaForm.open) this.areaForm.tap(xyM);
      else this.tap(xyM, landedMs);
    };
    $("end").onclick = () => this.send("end");
    $("undo").onclick = () => this.undoOrRedo("undo", this.undoTarget);
    $("redo").onclick = () => this.undoOrRedo("redo", this.state.redo);
    $("dismiss").onclick = () => {
      this.outbox.dismiss();
      this.render();
    };
    $("add-plan").onclick = () => this.form.start("add");
    $("edit-plan").onclick = () => this.form.start("edit");
    $("way-walk").onchange = () => this.send("way", { way: "tap" });
    $("way-stand").onchange = () => this.send("way", { way: "stand" });
  }

  send(kind, values, { landedMs = performance.now(), awaited = false } = {}) {
    const answer = this.outbox.add(kind, { ...values, ...this.clock.stamp(landedMs) }, awaited);
    this.notice = this.missedMs = null;
    this.render();
    return answer;
  }

  tap(xyM, landedMs) {
    const floor = this.floors.current;
    if (!this.floors.drawn) this.rejectTap("The plan is still loading, so that tap was not taken.", landedMs);
    else if (!this.map.onPlan(xyM)) this.rejectTap("That tap is off the plan, so it was not taken.", landedMs);
    else {
      if (this.missedMs && landedMs - this.missedMs > SECOND_TRY_MS) {
        this.send("end", {}, { landedMs: this.missedMs });
        this.outbox.refusals.set("missed", "A turn was not taken, so that walk ended before it. This tap starts a new one.");
      }
      const place = { building: floor.building, floor: floor.floor, plan: floor.plan.stamp, x_m: xyM[0], y_m: xyM[1] };
      this.send(this.way, place, { landedMs });
    }
    this.render();
  }

  rejectTap(notice, landedMs) {
    this.notice = `${notice} Tap again.`;
    if (this.way === "tap" && !$("end").disabled) this.missedMs = this.missedMs || landedMs;
  }

  /** Also moves the map to the step, so that the user sees it disappear or return. */
  undoOrRedo(kind, step) {
    this.send(kind, { target: step.name });
    if (step.floor === null) return;
    this.floors.show(step.floor);
    if (step.xy_m && !this.map.shows(step.xy_m, 0)) this.map.centreOn(step.xy_m);
  }

  get way() {
    const chosen = this.outbox.pending.filter((entry) => entry.kind === "way").pop();
    return chosen ? chosen.values.way : this.state.way;
  }

  /** The taps and points that are being sent, except those that a pending Undo will remove. */
  get pendingSteps() {
    const { pending } = this.outbox;
    const undone = new Set(pending.map((entry) => entry.kind === "undo" && entry.values.target));
    return pending
      .filter(({ kind, values }) => STEP_KINDS.includes(kind) && !undone.has(values.id))
      .map(({ kind, values }) => {
        const floor = this.floors.list.findIndex((one) => one.floor === values.floor && one.building === values.building);
        const words = `the ${kind === "tap" ? "tap" : "point"} that is being sent`;
        return { name: values.id, words, floor: floor < 0 ? null : floor, xy_m: [values.x_m, values.y_m] };
      });
  }

  /** Whether `state.undo` and `state.redo` are still valid, as no pending action can change them. */
  get settled() {
    return this.outbox.pending.every((entry) => ["end", "way"].includes(entry.kind));
  }

  get undoTarget() {
    return this.pendingSteps.pop() || (this.settled ? this.state.undo : null);
  }

  onState(state) {
    this.clock.observe(state);
  }

  show(state) {
    const { floors, form } = this;
    const isFirst = !this.state;
    if (!this.state || state.survey !== this.state.survey) {
      if (this.outbox) this.outbox.closed = true; // its actions stay stored, for their own survey
      this.outbox = new Outbox(state.survey, this.refresh);
      if (state.undo && state.undo.floor !== null) floors.show(state.undo.floor);
    }
    Object.assign(this, { state, connected: true });
    this.outbox.dropShown(state.askedMs);
    if (isFirst) this.areaForm.restore();
    this.areaForm.render();
    if (form.floorToShow && !this.outbox.pending.length) {
      const saved = floors.list.findIndex((one) => one.floor === form.floorToShow.floor && one.building === form.floorToShow.building);
      floors.show(saved < 0 ? floors.list.length - 1 : saved);
      form.floorToShow = null;
    }
    if (!floors.list.length && form.task !== "add" && !this.outbox.pending.length) form.start("add");
    form.showFloors();
    this.render();
  }

  onTimer() {
    this.clock.wallS();
    if (this.state) this.render();
  }

  disconnect() {
    this.connected = false;
    if (this.state) this.render();
  }

  render() {
    const { state, outbox, floors, undoTarget } = this;
    const fresh = this.connected && performance.now() - state.receivedMs < SILENT_MS;
    setText("doing", fresh ? state.headline : "Not connected", state.alarm || !fresh);
    setText("radio", fresh ? state.radio : "", state.silent);
    setText("covered", floors.area ? `${Math.round(floors.area.area_m2).toLocaleString()} m² covered` : "");
    const waiting = outbox.unanswered;
    if (this.notice) setText("message", this.notice, true);
    else if (waiting.length && Date.now() - waiting[0].order > SLOW_MS) {
      setText("message", `${counted(waiting.length, "action")} not saved yet. Carry on: each keeps its time.`);
    } else if (outbox.pending.length) setText("message", "Saving…");
    else setText("message", state.refused ? "" : state.message);
    $("refused").hidden = !outbox.refusals.size;
    setText("refusals", [...new Set(outbox.refusals.values())].join(" "));

    $(this.way === "tap" ? "way-walk" : "way-stand").checked = true;
    setText("end", this.way === "tap" ? "End walk" : "Stop");
    const last = outbox.pending.filter((entry) => entry.kind !== "undo").pop();
    $("end").disabled = last ? !STEP_KINDS.includes(last.kind) : !state.doing;
    $("undo").disabled = !undoTarget;
    $("redo").disabled = !this.settled || !state.redo;
    setText("undo-target", undoTarget ? `Undo removes ${undoTarget.words}.` : "");
    $("edit-plan").disabled = $("edit-areas").disabled = !floors.current;
    this.map.redraw();
  }

  marks() {
    const { area, shown } = this.floors;
    if (this.form.task) return this.form.marks();
    if (!this.state) return [];
    if (this.areaForm.open) return this.areaForm.marks();
    const toPx = (xyM) => this.map.toPx(xyM);
    const placed = (steps) => steps.filter((step) => step && step.xy_m && step.floor === shown).map((step) => toPx(step.xy_m));
    return [
      ...(area ? coverageMarks(area, this.map) : []),
      ...placed([this.state.doing && this.state.undo]).map((px) => circle("here", px, 8)),
      ...placed(this.pendingSteps).map((px) => circle("pending", px, 7)),
      ...placed([this.undoTarget]).map((px) => circle("target", px, 14)),
    ];
  }
}

function coverageMarks(area, map) {
  const toPx = (xyM) => map.toPx(xyM);
  const points = area.points_m.map((xyM, at) => ({ xyM, scans: area.point_scans[at] })).filter(({ xyM }) => map.shows(xyM, 0));
  const short = points.filter(({ scans }) => scans < area.wanted_scans);
  return [
    lines("leg", area.legs_m.map((leg) => leg.map(toPx))),
    lines("missed", area.missed_m.map((leg) => leg.map(toPx))),
    ...area.taps_m.filter((xyM) => map.shows(xyM, 0)).map((xyM) => circle("turn", toPx(xyM), 3)),
    ...points.map(({ xyM, scans }) => circle(scans < area.wanted_scans ? "point short" : "point", toPx(xyM), 5)),
    ...short.slice(-MAX_LABELS).map(({ xyM, scans }) => label("count", toPx(xyM), `${scans} of ${area.wanted_scans}`)),
  ];
}
