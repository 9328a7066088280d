// The form that adds a floor, from a picture, two points on it, the length between them, and a name.
// It also edits a floor. The picture then stays, and the scale and the name are optional.

import { upload } from "./device.js";
import { $, circle, confirm, counted, lines, sentence, setText } from "./dom.js";
import { withinLimits } from "./picture.js";

const STEPS = {
  add: [
    "Tap one end of something whose length you know. The longer, the better.",
    "Now tap its other end.",
    "Type its length and name the floor. A further tap moves the nearer end.",
  ],
  edit: [
    "Rename it here. To scale it again, tap one end of something whose length you know.",
    "Now tap its other end.",
    "Type its length. Your taps and areas keep their places on the picture.",
  ],
};

const typed = (id) => $(id).value.trim();

export class PlanForm {
  /** `survey` is the SurveyMode, which holds the state and sends the actions. */
  constructor(map, floors, survey) {
    Object.assign(this, { map, floors, survey, task: null, ends: [] });
    $("image").onchange = () => this.attempt(() => this.load());
    $("plan-form").oninput = () => this.render();
    $("cancel-plan").onclick = () => this.close();
    $("remove-floor").onclick = () => this.attempt(() => this.remove());
    $("plan-form").onsubmit = (event) => {
      event.preventDefault();
      this.attempt(() => (this.task === "add" ? this.add() : this.edit()));
    };
  }

  /** `task` is "add" or "edit". */
  start(task) {
    const floor = this.floors.current || {};
    Object.assign(this, { task, floor, scans: this.floors.area && this.floors.area.scans, draft: null, ends: [] });
    this.isFirst = !this.floors.list.length;
    this.showFloors();
    Object.assign(document.body.dataset, { mode: "plan", task });
    $("plan-form").reset();
    setText("form-title", task === "add" ? "Add a floor" : floor.name);
    $("floor-name").value = (task === "edit" && floor.floor) || "";
    $("building-name").value = floor.building || "";
    if (task === "add") this.floors.setShowsDraft(true);
    this.render();
    this.map.fit();
  }

  /** Closes the unused form if another screen has added the first floor. */
  showFloors() {
    $("cancel-plan").hidden = !this.floors.list.length;
    if (this.task && this.isFirst && this.floors.list.length && !this.draft && !this.busy) this.close();
  }

  close(floor, building) {
    Object.assign(this, { task: null, floorToShow: floor && { floor, building: building || null } });
    document.body.dataset.mode = "survey";
    delete document.body.dataset.task;
    this.floors.setShowsDraft(false);
  }

  async attempt(work) {
    if (this.busy) return;
    this.busy = true;
    try {
      await work();
      this.busy = false;
      if (this.task) this.render();
    } catch (error) {
      this.busy = false;
      if (this.task) this.render(sentence(error.message));
    }
  }

  async load() {
    const [file] = $("image").files;
    if (!file) return;
    this.render("Sending the picture…");
    try {
      const blob = await withinLimits(file, this.survey.state.image_limits);
      this.draft = { ...(await upload(blob)), blob, instance: this.survey.state.instance };
    } catch (error) {
      $("image").value = ""; // otherwise choosing the same file again would fire no event
      throw new Error(`${error.message}; choose a picture again`);
    }
    if (this.task !== "add") return;
    this.ends = [];
    this.map.showPlan({ ...this.draft, m_from_px: [1, 0, 0, -1, 0, 0] }, false);
    this.map.showPicture(URL.createObjectURL(this.draft.blob));
    this.map.fit();
  }

  tap(place) {
    if (!this.map.onPlan(place) || this.busy) return;
    const away = this.ends.map((end) => Math.hypot(end[0] - place[0], end[1] - place[1]));
    if (this.ends.length < 2) this.ends.push(place);
    else this.ends[away[1] < away[0] ? 1 : 0] = place;
    this.render();
    this.map.redraw();
  }

  /** The line's length in pixels and in metres, or null until both are known. */
  get scale() {
    const [[a, b], lengthM] = [this.ends, this.lengthM];
    if (!b || !this.map.plan || !(lengthM > 0)) return null;
    const mPerPx = Math.hypot(...this.map.plan.m_from_px.slice(0, 2));
    return { length_px: Math.hypot(a[0] - b[0], a[1] - b[1]) / mPerPx, length_m: lengthM };
  }

  get lengthM() {
    // A length such as 1,200 is refused, since it may mean 1.2 or 1200.
    return /^[1-9]\d{0,2},\d{3}$/.test(typed("length")) ? NaN : Number(typed("length").replace(",", ".").replace(/ *m$/, ""));
  }

  /** Whether the existing floors need a building too, since either every floor has one or none has. */
  get namesFirstBuilding() {
    return Boolean(typed("building-name")) && this.floors.list.some((floor) => !floor.building);
  }

  render(notice) {
    const { task, floor, scale } = this;
    const step = task === "add" && !this.draft ? "Choose a picture of the floor, drawn to scale." : STEPS[task][this.ends.length];
    setText("step", notice || step, Boolean(notice) && !this.busy);
    const sizeM = scale && this.map.plan.size_px.map((px) => +((px * scale.length_m) / scale.length_px).toPrecision(3));
    const lengthHint = Number.isNaN(this.lengthM) ? "Write the length like 12.5" : "";
    setText("plan-size", scale ? `The whole picture is then ${sizeM.join(" by ")} m.` : lengthHint);
    $("first-building-row").hidden = task !== "add" || !this.namesFirstBuilding;
    $("first-building").required = !$("first-building-row").hidden;
    const neighbours = this.floors.list.filter((other) => floor.building && other.building === floor.building);
    $("whole-row").hidden = task !== "edit" || neighbours.length < 2;
    setText("whole-words", `Rename or remove all of building ${floor.building}`);
    const needsScale = task === "add" || this.ends.length || typed("length");
    $("save-plan").disabled = this.busy || Boolean(needsScale && !scale);
  }

  async send(kind, values) {
    this.render("Saving…");
    $("cancel-plan").disabled = true; // an action that has been sent cannot be cancelled
    const answer = await this.survey.send(kind, values, { awaited: true });
    $("cancel-plan").disabled = false;
    if (answer.refused) throw new Error(answer.message);
  }

  async add() {
    const { draft, floors } = this;
    const [floor, building] = [typed("floor-name"), typed("building-name")];
    const before = (other) => other.building || (this.namesFirstBuilding ? typed("first-building") : "");
    const taken = floors.list.find((other) => other.floor === floor && before(other) === building);
    const question = taken && `${taken.name} has a plan. Replace its picture and its scale? All else is kept.`;
    if (taken && !(await confirm(question, "Replace"))) return;
    if (draft.instance !== this.survey.state.instance) await upload(draft.blob);
    if (this.namesFirstBuilding) {
      const first = floors.list.find((other) => !other.building);
      const names = { new_floor: first.floor, new_building: typed("first-building"), whole_building: true };
      await this.send("edit_floor", { floor: first.floor, ...names });
    }
    await this.send("add_floor", { floor, building, draft: draft.name, replace: Boolean(taken), ...this.scale });
    this.close(floor, building);
  }

  async edit() {
    const [{ floor, building }, new_floor, new_building] = [this.floor, typed("floor-name"), typed("building-name")];
    const whole_building = $("whole").checked || Boolean(building) !== Boolean(new_building);
    await this.send("edit_floor", { floor, building, new_floor, new_building, whole_building, ...this.scale });
    this.close(new_floor, new_building);
  }

  async remove() {
    const [{ floor, building, name }, whole_building] = [this.floor, $("whole").checked];
    const scans = whole_building || this.scans === null ? "all its scans" : counted(this.scans, "scan");
    const what = whole_building ? `every floor of building ${building}` : name;
    if (!(await confirm(`Remove ${what}, with ${scans}? Undo will not bring it back.`, "Remove"))) return;
    await this.send("remove_floor", { floor, building, whole_building });
    this.close();
  }

  marks() {
    const endsPx = this.ends.map((end) => this.map.toPx(end));
    const crosses = endsPx.flatMap(([x, y]) => [[[x - 14, y], [x + 14, y]], [[x, y - 14], [x, y + 14]]]);
    return endsPx.length ? [lines("ruler", [endsPx, ...crosses]), ...endsPx.map((px) => circle("ruler", px, 8))] : [];
  }
}
