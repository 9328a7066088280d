// Adding a floor: an image, two points on it, the length between them, and a name.

import { act, causeOf, upload } from "./device.js";
import { $, circle, lines, sentence, setText } from "./dom.js";

const STEPS = [
  "Tap one end of something whose length you know. The longer, the better.",
  "Now tap its other end.",
  "Type its length and name the floor. A further tap moves the nearer end.",
];

export class PlanForm {
  constructor(map, floors) {
    Object.assign(this, { map, floors, open: false, draft: null, ends: [] });
    const attempt = (action) => action().catch((error) => setText("step", sentence(causeOf(error)), true));
    $("image").onchange = () => attempt(() => this.load($("image").files[0]));
    $("length").oninput = () => this.describe();
    $("cancel-plan").onclick = () => this.close();
    $("plan-form").onsubmit = (event) => {
      event.preventDefault();
      attempt(() => this.save());
    };
  }

  start() {
    Object.assign(this, { open: true, draft: null, ends: [] });
    document.body.dataset.mode = "plan";
    $("plan-form").reset();
    $("building-name").value = (this.floors.current || {}).building || "";
    $("cancel-plan").hidden = !this.floors.list.length;
    this.floors.clear();
    this.describe();
  }

  close() {
    this.open = false;
    document.body.dataset.mode = "survey";
    this.floors.clear();
  }

  async load(file) {
    if (!file) return;
    if (file.size > this.maxBytes) return setText("step", `That file is over the limit of ${this.maxBytes / 2 ** 20} MiB.`, true);
    setText("step", "Sending the image…");
    this.draft = await upload(file);
    this.ends = [];
    this.map.showPlan({ ...this.draft, m_from_px: [1, 0, 0, -1, 0, 0] }, `draft/${this.draft.name}`, false);
    this.describe();
    this.map.fit();
  }

  tap(place) {
    if (!this.draft) return;
    const away = this.ends.map((end) => Math.hypot(end[0] - place[0], end[1] - place[1]));
    this.ends[away.length < 2 ? away.length : Number(away[1] < away[0])] = place;
    this.describe();
    this.map.redraw();
  }

  get lengthPx() {
    const [a, b] = this.ends;
    return b ? Math.hypot(a[0] - b[0], a[1] - b[1]) : 0;
  }

  get lengthM() {
    const text = $("length").value.trim();
    // 1,200 may be 1.2 or 1200.
    return /^[1-9]\d{0,2},\d{3}$/.test(text) ? NaN : Number(text.replace(",", ".").replace(/ *m$/, ""));
  }

  describe() {
    setText("step", this.draft ? STEPS[this.ends.length] : "Choose a picture of the floor, drawn to scale.");
    const scaled = this.lengthPx > 0 && this.lengthM > 0;
    const sizeM = scaled && this.draft.size_px.map((px) => ((px * this.lengthM) / this.lengthPx).toFixed(1));
    const unread = Number.isNaN(this.lengthM) ? "Write the length like 12.5" : "\u00a0";
    setText("plan-size", scaled ? `The whole picture is then ${sizeM.join(" by ")} m.` : unread);
    $("save-plan").disabled = !scaled;
  }

  async save() {
    const saved = await act("plan", {
      draft: this.draft.name,
      length_px: this.lengthPx,
      length_m: this.lengthM,
      floor: $("floor-name").value,
      building: $("building-name").value,
    });
    await this.floors.syncList({ instance: "saved", floors_revision: this.draft.name });
    this.floors.wanted = saved.floor;
    this.close();
  }

  marks() {
    const endsPx = this.ends.map((end) => this.map.toPx(end));
    const crosses = endsPx.flatMap(([x, y]) => [[[x - 14, y], [x + 14, y]], [[x, y - 14], [x, y + 14]]]);
    return endsPx.length ? [lines("ruler", [endsPx, ...crosses]), ...endsPx.map((px) => circle("ruler", px, 8))] : [];
  }
}
