// Drawing, renaming and deleting a floor's areas. While it is open, it has all of the map's taps.

import { $, circle, confirm, counted, lines, setText, shortened, withStorage } from "./dom.js";

const SAME_CORNER_PX = 12;
const DOUBLE_TAP_MS = 400;
const STORED = "wifiloc-area-form";
const STEPS = {
  choose: "Tap an area to change it, or draw a new one. Taps here record nothing.",
  draw: "Tap its corners, in order around it. Drag or pinch to move the plan.",
  name: "Tap more corners, or name it and save. The outline closes itself.",
  change: "Rename, mark or delete it. Tap it again for a larger area around it.",
};

export class AreaForm {
  /** `survey` has the state, and sends the actions. */
  constructor(map, floors, survey) {
    Object.assign(this, { map, floors, survey, open: false, cornersM: null, chosen: null, busy: false });
    $("edit-areas").onclick = () => this.show(true);
    $("close-areas").onclick = () => this.close();
    $("new-area").onclick = () => this.take([], null);
    $("cancel-area").onclick = () => this.take(null, null);
    $("undo-corner").onclick = () => (this.cornersM.pop(), this.tell(null));
    $("remove-area").onclick = () => this.remove();
    $("area-form").oninput = () => this.tell(null);
    $("area-form").onsubmit = (event) => (event.preventDefault(), this.save());
  }

  show(open) {
    this.open = open;
    document.body.dataset.mode = open ? "areas" : "survey";
    if (open && !this.busy) this.take(null, null);
    if (this.map.untouched) this.map.fit(); // the panel has another height
    this.store();
  }

  async close() {
    const unsaved = this.cornersM ? this.cornersM.length : this.edits.length;
    if (unsaved && !this.busy && !(await confirm("This area is not saved.", "Discard"))) return;
    this.show(false);
    this.map.outlines.mark(null);
    // The second half of a double tap would press the survey's button that is now in this place.
    document.querySelector("aside").inert = true;
    setTimeout(() => (document.querySelector("aside").inert = false), DOUBLE_TAP_MS);
  }

  /** Starts on a new area's corners, on an area that is there, or on neither. */
  take(cornersM, chosen) {
    Object.assign(this, { cornersM, chosen, floor: this.floors.current });
    $("area-name").value = (chosen && chosen.name) || "";
    $("not-walkable").checked = Boolean(chosen) && chosen.walkable === false;
    this.before = this.fields;
    this.tell(null);
  }

  get fields() {
    return { name: $("area-name").value, not_walkable: $("not-walkable").checked };
  }

  /** The chosen area's fields that the user has changed, as pairs of a name and a value. */
  get edits() {
    return this.chosen ? Object.entries(this.fields).filter(([name, value]) => value !== this.before[name]) : [];
  }

  /** A reload must not lose the corners, nor turn the next one into a tap of the survey. */
  store() {
    const cornersM = this.busy ? null : this.cornersM; // the outbox has them then
    const stored = this.open && { survey: this.survey.state.survey, floor: this.floor, cornersM, ...this.fields };
    withStorage(() => sessionStorage.setItem(STORED, JSON.stringify(stored)));
  }

  restore() {
    const stored = withStorage(() => JSON.parse(sessionStorage.getItem(STORED)));
    if (!stored || stored.survey !== this.survey.state.survey || !this.floors.current) return;
    this.floors.show(this.floors.list.findIndex((floor) => floor.name === stored.floor.name));
    this.show(true);
    Object.assign(this, { cornersM: stored.cornersM, floor: stored.floor });
    [$("area-name").value, $("not-walkable").checked] = [stored.name, stored.not_walkable];
    this.tell(null);
  }

  tap(xyM) {
    const { map, cornersM, chosen } = this;
    if (this.busy || !this.floors.drawn) return;
    if (this.edits.length) return this.tell("Save or cancel this change first.");
    if (!cornersM) {
      const here = map.outlines.at(xyM);
      return this.take(null, here[(here.findIndex((area) => chosen && area.key === chosen.key) + 1) % here.length] || null);
    }
    const cornerM = map.ontoPlan(xyM).map((m) => +m.toFixed(3));
    // People close an outline by tapping its first corner.
    const repeats = (otherM) => Math.hypot(otherM[0] - cornerM[0], otherM[1] - cornerM[1]) * map.pxPerM < SAME_CORNER_PX;
    const most = this.survey.state.max_corners;
    if (cornersM.length === most) return this.tell(`An area has at most ${most} corners. Draw two, with one name.`);
    if (cornersM.length < 3 || !repeats(cornersM[0])) cornersM.push(cornerM);
    this.tell(null);
  }

  /** The news stays until the user does something else. */
  tell(news, problem = true) {
    this.news = news && [news, problem];
    this.store();
    this.describe();
  }

  describe() {
    if (!this.open) return;
    const { floors, busy } = this;
    if (!floors.current) return this.show(false);
    if (!busy && JSON.stringify(this.floor) !== JSON.stringify(floors.current)) {
      const begun = this.cornersM || this.chosen;
      this.take(null, null);
      if (begun) return this.tell("This floor has been changed on another screen. Start that area again.");
    }
    const { cornersM, chosen } = this;
    const { problem, areas = [] } = floors.outlines || {};
    const step = chosen ? "change" : !cornersM ? "choose" : cornersM.length < 3 ? "draw" : "name";
    document.body.dataset.areas = chosen ? "change" : cornersM ? "draw" : "choose";
    setText("area-step", ...(busy ? ["Saving…"] : problem ? [problem, true] : this.news || [STEPS[step]]));
    setText("area-count", floors.outlines ? counted(new Set(areas.map((area) => area.key)).size, "area") : "");
    $("still-walking").hidden = this.survey.state.doing !== "tap";
    $("area-fields").disabled = busy; // it is on its way, and cannot be called back
    $("new-area").disabled = Boolean(problem);
    $("undo-corner").disabled = !cornersM || !cornersM.length;
    $("save-area").disabled = step === "draw";
    this.map.outlines.mark(chosen && chosen.key, "key");
    this.map.redraw();
  }

  /** What the user left alone is not sent, so the file keeps it as it is. */
  save() {
    if (this.cornersM) return this.send("add_area", { ...this.fields, corners_m: this.cornersM, plan: this.floor.plan.stamp });
    return this.edits.length ? this.send("edit_area", { ...Object.fromEntries(this.edits), key: this.chosen.key }) : this.take(null, null);
  }

  async remove() {
    const { name, key } = this.chosen;
    const question = `Delete ${name ? `“${shortened(name)}”` : "this area"}? Undo will not bring it back.`;
    if (await confirm(question, "Delete")) this.send("remove_area", { key });
  }

  async send(kind, values) {
    if (this.busy) return;
    const { floor, building } = this.floor;
    this.busy = true;
    this.tell(null);
    const answer = await this.survey.send(kind, { ...values, floor, building }, { awaited: true });
    this.busy = false;
    if (answer.refused && !this.open) this.survey.outbox.refusals.set("area", `The area is not saved. ${answer.message}`);
    if (!answer.refused) this.take(null, null);
    this.tell(answer.message, answer.refused);
  }

  marks() {
    const cornersPx = (this.cornersM || []).map((xyM) => this.map.toPx(xyM));
    if (!cornersPx.length) return [];
    const last = cornersPx.length - 1;
    return [
      lines("draft-inside", [cornersPx], "Z"),
      lines("draft", [cornersPx]),
      ...cornersPx.map((px, at) => circle(at === last ? "corner newest" : "corner", px, 5)),
    ];
  }
}
