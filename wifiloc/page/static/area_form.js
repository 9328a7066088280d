// The form that draws, renames and deletes a floor's areas. While it is open, it gets all taps on the map.

import { $, circle, confirm, counted, lines, setText, shortened, withStorage } from "./dom.js";

const SAME_CORNER_PX = 12;
const DOUBLE_TAP_MS = 400;
const STORAGE_KEY = "wifiloc-area-form";
const STEPS = {
  choose: "Tap an area to change it, or draw a new one. Taps here record nothing.",
  draw: "Tap its corners, in order around it. Drag or pinch to move the plan.",
  name: "Tap more corners, or name it and save. The outline closes itself.",
  change: "Rename, mark or delete it. Tap it again for a larger area around it.",
};

export class AreaForm {
  /** `survey` is the SurveyMode, which holds the state and sends the actions. */
  constructor(map, floors, survey) {
    Object.assign(this, { map, floors, survey, open: false, cornersM: null, chosen: null, busy: false });
    $("edit-areas").onclick = () => this.show(true);
    $("close-areas").onclick = () => this.close();
    $("new-area").onclick = () => this.startEditing([], null);
    $("cancel-area").onclick = () => this.startEditing(null, null);
    $("undo-corner").onclick = () => {
      this.cornersM.pop();
      this.showNotice(null);
    };
    $("remove-area").onclick = () => this.remove();
    $("area-form").oninput = () => this.showNotice(null);
    $("area-form").onsubmit = (event) => {
      event.preventDefault();
      this.save();
    };
  }

  show(open) {
    this.open = open;
    document.body.dataset.mode = open ? "areas" : "survey";
    if (open && !this.busy) this.startEditing(null, null);
    if (this.map.untouched) this.map.fit(); // the panel's height has changed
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

  /** Starts to edit a new area's corners, or an existing area. With two nulls, nothing is being edited. */
  startEditing(cornersM, chosen) {
    Object.assign(this, { cornersM, chosen, floor: this.floors.current });
    $("area-name").value = (chosen && chosen.name) || "";
    $("not-walkable").checked = Boolean(chosen) && chosen.walkable === false;
    this.before = this.fields;
    this.showNotice(null);
  }

  get fields() {
    return { name: $("area-name").value, not_walkable: $("not-walkable").checked };
  }

  /** The chosen area's fields that the user has changed, as pairs of a name and a value. */
  get edits() {
    return this.chosen ? Object.entries(this.fields).filter(([name, value]) => value !== this.before[name]) : [];
  }

  /** Saves the form, so that a reload neither loses the corners nor takes the next corner for a survey tap. */
  store() {
    const cornersM = this.busy ? null : this.cornersM; // while they are being sent, the outbox stores them
    const stored = this.open && { survey: this.survey.state.survey, floor: this.floor, cornersM, ...this.fields };
    withStorage(() => sessionStorage.setItem(STORAGE_KEY, JSON.stringify(stored)));
  }

  restore() {
    const stored = withStorage(() => JSON.parse(sessionStorage.getItem(STORAGE_KEY)));
    if (!stored || stored.survey !== this.survey.state.survey || !this.floors.current) return;
    this.floors.show(this.floors.list.findIndex((floor) => floor.name === stored.floor.name));
    this.show(true);
    Object.assign(this, { cornersM: stored.cornersM, floor: stored.floor });
    [$("area-name").value, $("not-walkable").checked] = [stored.name, stored.not_walkable];
    this.showNotice(null);
  }

  tap(xyM) {
    const { map, cornersM, chosen } = this;
    if (this.busy || !this.floors.drawn) return;
    if (this.edits.length) return this.showNotice("Save or cancel this change first.");
    if (!cornersM) {
      // Each further tap chooses the next larger area at that place.
      const here = map.outlines.at(xyM);
      const next = here.findIndex((area) => chosen && area.key === chosen.key) + 1;
      return this.startEditing(null, here[next % here.length] || null);
    }
    const cornerM = map.ontoPlan(xyM).map((m) => +m.toFixed(3));
    // People close an outline by tapping its first corner.
    const repeats = (otherM) => Math.hypot(otherM[0] - cornerM[0], otherM[1] - cornerM[1]) * map.pxPerM < SAME_CORNER_PX;
    const most = this.survey.state.max_corners;
    if (cornersM.length === most) return this.showNotice(`An area has at most ${most} corners. Draw two, with one name.`);
    if (cornersM.length < 3 || !repeats(cornersM[0])) cornersM.push(cornerM);
    this.showNotice(null);
  }

  /** The notice stays until the user does something else. Null clears it. */
  showNotice(notice, problem = true) {
    this.notice = notice && { text: notice, problem };
    this.store();
    this.render();
  }

  render() {
    if (!this.open) return;
    const { floors, busy } = this;
    if (!floors.current) return this.show(false);
    if (!busy && JSON.stringify(this.floor) !== JSON.stringify(floors.current)) {
      const begun = this.cornersM || this.chosen;
      this.startEditing(null, null);
      if (begun) return this.showNotice("This floor has been changed on another screen. Start that area again.");
    }
    const { cornersM, chosen } = this;
    const { problem, areas = [] } = floors.outlines || {};
    const step = chosen ? "change" : !cornersM ? "choose" : cornersM.length < 3 ? "draw" : "name";
    document.body.dataset.areas = chosen ? "change" : cornersM ? "draw" : "choose";
    if (busy) setText("area-step", "Saving…");
    else if (problem) setText("area-step", problem, true);
    else if (this.notice) setText("area-step", this.notice.text, this.notice.problem);
    else setText("area-step", STEPS[step]);
    setText("area-count", floors.outlines ? counted(new Set(areas.map((area) => area.key)).size, "area") : "");
    $("still-walking").hidden = this.survey.state.doing !== "tap";
    $("area-fields").disabled = busy; // an action that has been sent cannot be cancelled
    $("new-area").disabled = Boolean(problem);
    $("undo-corner").disabled = !cornersM || !cornersM.length;
    $("save-area").disabled = step === "draw";
    this.map.outlines.mark(chosen && chosen.key, "key");
    this.map.redraw();
  }

  /** Sends only the fields that the user changed, so that the file keeps the others as they are. */
  save() {
    if (this.cornersM) return this.send("add_area", { ...this.fields, corners_m: this.cornersM, plan: this.floor.plan.stamp });
    return this.edits.length ? this.send("edit_area", { ...Object.fromEntries(this.edits), key: this.chosen.key }) : this.startEditing(null, null);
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
    this.showNotice(null);
    const answer = await this.survey.send(kind, { ...values, floor, building }, { awaited: true });
    this.busy = false;
    if (answer.refused && !this.open) this.survey.outbox.refusals.set("area", `The area is not saved. ${answer.message}`);
    if (!answer.refused) this.startEditing(null, null);
    this.showNotice(answer.message, answer.refused);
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
