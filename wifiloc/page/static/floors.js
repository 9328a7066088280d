// Chooses the floor that the map shows, and fetches its picture, surveyed area and outlines until they arrive.

import { download, get } from "./device.js";
import { $ } from "./dom.js";

export class Floors {
  constructor(map) {
    this.map = map;
    this.list = [];
    this.shown = 0; // the index of the floor in the picker and on the map
    this.area = null;
    this.outlines = null;
    this.showsDraft = false; // whether the map shows the picture of a floor that is being added
    this.pictures = new Map(); // object URLs, by their plans' stamps
    this.fetching = new Set();
    this.onChoose = () => {};
    $("floor").addEventListener("change", () => {
      this.show($("floor").selectedIndex);
      this.onChoose();
    });
  }

  get current() {
    return this.list[this.shown];
  }

  /** Whether the floor's picture has loaded, so that it can be tapped. */
  get drawn() {
    return Boolean(this.current) && (!this.current.plan || this.map.painted);
  }

  async sync(state) {
    const listKey = `${state.instance}-${state.floors_revision}`;
    if (listKey !== this.listKey) {
      const before = this.current;
      this.list = (await get("floors")).floors;
      this.listKey = listKey;
      $("floor").replaceChildren(...this.list.map((floor) => new Option(floor.name)));
      const same = this.list.findIndex((floor) => before && floor.name === before.name);
      if (same >= 0) this.shown = same;
    }
    this.areaRevision = state.area_revision;
    this.show(this.shown);
  }

  show(number) {
    const { map } = this;
    $("floor").selectedIndex = this.shown = Math.max(0, Math.min(number, this.list.length - 1));
    const floor = this.current;
    $("floor").hidden = !floor || this.showsDraft || (this.list.length < 2 && !floor.floor);
    if (!floor || this.showsDraft) return;
    // After a restart with the same plan, the view stays where the user left it.
    const viewKey = JSON.stringify(floor);
    if (viewKey !== this.viewKey) {
      Object.assign(this, { viewKey, area: null, areaKey: null, outlines: null, outlinesKey: null });
      map.showPlan(floor.plan);
      map.showArea(null);
      map.showOutlines([]);
      map.fit();
    }
    const stamp = floor.plan && floor.plan.stamp;
    if (this.pictures.has(stamp)) map.showPicture(this.pictures.get(stamp));
    else if (stamp) this.fetch(download, `plan/${stamp}`, (blob) => this.pictures.set(stamp, URL.createObjectURL(blob)));
    const { listKey } = this;
    if (listKey !== this.outlinesKey) {
      this.fetch(get, `outlines/${this.shown}`, (outlines) => {
        if (viewKey !== this.viewKey) return;
        Object.assign(this, { outlines, outlinesKey: listKey });
        map.showOutlines(outlines.areas);
      });
    }
    const areaKey = `${listKey}-${this.areaRevision}`;
    if (areaKey === this.areaKey) return;
    this.fetch(get, `area/${this.shown}`, (area) => {
      if (viewKey !== this.viewKey) return;
      const first = !this.area;
      Object.assign(this, { area, areaKey });
      map.showArea(area);
      if (first && (map.untouched || !floor.plan)) map.fit();
    });
  }

  /** Keeps at most one request open for each route. After a failure, the next poll retries. */
  fetch(load, route, onLoad) {
    if (this.fetching.has(route)) return;
    this.fetching.add(route);
    const done = () => this.fetching.delete(route);
    load(route).then((content) => {
      done();
      onLoad(content);
      this.show(this.shown);
    }, done);
  }

  setShowsDraft(showsDraft) {
    Object.assign(this, { showsDraft, viewKey: null, area: null });
    this.map.showPlan(null, false);
    this.map.showArea(null);
    this.map.showOutlines([]);
    this.show(this.shown);
  }
}
