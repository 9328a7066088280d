// Which floor the map shows. It fetches the list, and that floor's area, when they have changed.

import { get } from "./device.js";
import { $ } from "./dom.js";

export class Floors {
  constructor(map) {
    this.map = map;
    this.list = [];
    this.wanted = 0;
    this.shown = null; // the number of the floor on the map
    this.area = null;
    this.onChoose = () => {};
    $("floor").addEventListener("change", () => {
      this.wanted = $("floor").selectedIndex;
      this.onChoose();
    });
  }

  get current() {
    return this.list[this.shown];
  }

  async syncList(state) {
    const listKey = `${state.instance}-${state.floors_revision}`;
    if (listKey === this.listKey) return;
    this.list = (await get("floors")).floors;
    this.listKey = listKey;
    $("floor").textContent = "";
    $("floor").append(...this.list.map((floor) => new Option(floor.name)));
  }

  async syncMap(state) {
    const number = Math.min(this.wanted, this.list.length - 1);
    const planKey = `${this.listKey}-${number}`;
    const areaKey = `${planKey}-${state.area_revision}`;
    if (areaKey === this.areaKey && this.shown !== null) return;
    const area = await get(`area/${number}`);
    if (document.body.dataset.mode === "plan") return;
    const floor = this.list[number];
    // After a restart with the same plan, the view stays where the user left it.
    const viewKey = JSON.stringify(floor);
    if (planKey !== this.planKey || this.shown === null) this.map.showPlan(floor.plan, `plan/${number}?${planKey}`);
    this.map.showArea(area.places_m, area.radius_m);
    if (viewKey !== this.viewKey || this.shown === null) this.map.fit();
    Object.assign(this, { area, areaKey, planKey, viewKey, shown: number });
    $("floor").selectedIndex = Math.min(this.wanted, this.list.length - 1);
    $("floor").hidden = this.list.length < 2 && !floor.floor;
  }

  clear() {
    this.shown = this.area = null;
    $("floor").hidden = true;
    this.map.showPlan(null, null, false);
    this.map.showArea([], 0);
  }
}
