// Pans, zooms and draws one floor: its plan, its surveyed area, its areas, and a mode's marks.
// Metres have y up. Pixels are the map element's, with y down.

import { $ } from "./dom.js";
import { watchGestures } from "./gestures.js";
import { Outlines } from "./outlines.js";

const MARGIN_PX = 16;
const BUTTONS_PX = 44; // `fit` leaves this much room for the buttons, so that all of the floor can be tapped
const SCALE_BAR_PX = 90;
const MIN_ZOOM = 0.25; // relative to the view of the whole floor
const MAX_PX_PER_M = 400;

export class FloorMap {
  constructor() {
    this.onTap = () => {};
    this.onPan = () => {};
    this.marks = () => [];
    this.showPlan(null);
    this.showArea(null);
    this.showOutlines([]);
    this.fit();
    watchGestures($("map"), {
      tap: (px, landedMs) => this.onTap(this.toM(px), landedMs),
      pan: (rightPx, downPx, pinching) => {
        this.centreOn(this.toM([this.sizePx[0] / 2 - rightPx, this.sizePx[1] / 2 - downPx]));
        if (!pinching) this.onPan();
      },
      zoom: (factor, aboutPx) => this.zoom(factor, aboutPx),
    });
    new ResizeObserver(() => this.redraw()).observe($("map"));
    window.addEventListener("resize", () => this.untouched && this.fit());
  }

  get sizePx() {
    return [$("map").clientWidth, $("map").clientHeight];
  }

  toPx([xM, yM]) {
    return [(xM - this.cornerM[0]) * this.pxPerM, (this.cornerM[1] - yM) * this.pxPerM];
  }

  toM([xPx, yPx]) {
    return [this.cornerM[0] + xPx / this.pxPerM, this.cornerM[1] - yPx / this.pxPerM];
  }

  /** `metric` is false for an image that has no scale yet; its pixels then stand in for metres. */
  showPlan(plan, metric = true) {
    Object.assign(this, { plan, metric, painted: false, address: null });
    const image = $("plan").cloneNode(); // a reused element would show the last floor while it loads
    image.removeAttribute("src");
    image.hidden = !plan;
    if (plan) [image.width, image.height] = plan.stored_size_px;
    $("plan").replaceWith(image);
  }

  showPicture(address) {
    const image = $("plan");
    if (address === this.address) return;
    image.onload = () => {
      this.painted = this.painted || image.isConnected;
      this.redraw();
    };
    image.src = this.address = address;
  }

  /** Draws a disc around each surveyed place. */
  showArea(area) {
    const { places_m: placesM = [], radius_m: radiusM = 0 } = area || {};
    // Browsers draw in single precision, too coarse for national grid coordinates, so these are relative.
    const anchorM = placesM[0] || [0, 0];
    const near = ([x, y]) => `${(x - anchorM[0]).toFixed(2)} ${(y - anchorM[1]).toFixed(2)}`;
    for (const path of $("area").children) path.setAttribute("d", placesM.map((xyM) => `M${near(xyM)}h0`).join(""));
    this.area = { placesM, radiusM, anchorM };
    this.redraw();
  }

  showOutlines(areas) {
    this.outlines = new Outlines(areas);
    this.redraw();
  }

  toPlanPx([xM, yM]) {
    const [a, b, c, d, e, f] = this.plan.m_from_px;
    return [d * (xM - e) - c * (yM - f), a * (yM - f) - b * (xM - e)].map((product) => product / (a * d - b * c));
  }

  fromPlanPx([u, v]) {
    const [a, b, c, d, e, f] = this.plan.m_from_px;
    return [a * u + c * v + e, b * u + d * v + f];
  }

  onPlan(xyM) {
    return Boolean(this.plan) && this.toPlanPx(xyM).every((px, axis) => px >= 0 && px <= this.plan.size_px[axis]);
  }

  /** The nearest position that is on the plan. */
  ontoPlan(xyM) {
    return this.fromPlanPx(this.toPlanPx(xyM).map((px, axis) => Math.min(Math.max(px, 0), this.plan.size_px[axis])));
  }

  planCornersM() {
    if (!this.plan) return [];
    const [w, h] = this.plan.size_px;
    return [[0, 0], [w, 0], [0, h], [w, h]].map((px) => this.fromPlanPx(px));
  }

  fit() {
    const { placesM, radiusM } = this.area;
    const around = (sign) => placesM.map(([x, y]) => [x + sign * radiusM, y + sign * radiusM]);
    let pointsM = [...this.planCornersM(), ...around(-1), ...around(1)];
    if (!pointsM.length) pointsM = [[0, 0], [20, 20]];
    const [low, high] = [Math.min, Math.max].map((pick) =>
      pointsM.reduce((a, b) => [pick(a[0], b[0]), pick(a[1], b[1])]));
    const [width, height] = this.sizePx;
    const below = $("fit").getBoundingClientRect().top > height / 2 ? BUTTONS_PX : 0;
    const room = [width, height - BUTTONS_PX - below].map((px, axis) => Math.max(px - 2 * MARGIN_PX, 1) / (high[axis] - low[axis]));
    this.pxPerM = this.wholePxPerM = Math.min(...room);
    this.centreOn([(low[0] + high[0]) / 2, (low[1] + high[1]) / 2], [width / 2, (height + BUTTONS_PX - below) / 2]);
    this.untouched = true;
  }

  centreOn(xyM, atPx = this.sizePx.map((px) => px / 2)) {
    this.cornerM = [xyM[0] - atPx[0] / this.pxPerM, xyM[1] + atPx[1] / this.pxPerM];
    this.untouched = false;
    this.redraw();
  }

  zoom(factor, aboutPx = this.sizePx.map((px) => px / 2)) {
    const aboutM = this.toM(aboutPx);
    const most = Math.max(MAX_PX_PER_M, this.wholePxPerM);
    this.pxPerM = Math.min(Math.max(this.pxPerM * factor, MIN_ZOOM * this.wholePxPerM), most);
    this.centreOn(aboutM, aboutPx);
  }

  /** Whether the place is at least this share of the map's size away from its edges. */
  shows(xyM, margin) {
    return this.toPx(xyM).every((px, axis) => Math.abs(px / this.sizePx[axis] - 0.5) < 0.5 - margin);
  }

  redraw() {
    this.frame = this.frame || requestAnimationFrame(() => {
      this.frame = null;
      this.draw();
    });
  }

  draw() {
    const scale = this.pxPerM;
    if (this.plan) {
      const [a, b, c, d, ...cornerM] = this.plan.m_from_px;
      const matrix = [a * scale, -b * scale, c * scale, -d * scale, ...this.toPx(cornerM)];
      $("plan").style.transform = `matrix(${matrix}) matrix(${this.plan.px_from_stored})`;
    }
    const { anchorM, radiusM } = this.area;
    const [edge, inside] = $("area").children;
    const about = (xyM) => `matrix(${[scale, 0, 0, -scale, ...this.toPx(xyM)]})`;
    update($("area"), "transform", about(anchorM));
    update($("areas"), "transform", about(this.outlines.anchorM));
    update(edge, "stroke-width", 2 * radiusM + 2 / scale);
    update(inside, "stroke-width", 2 * radiusM);
    this.drawScale();
    $("loading").hidden = !this.plan || this.painted;
    $("marks").replaceChildren(...this.outlines.names(this), ...this.marks());
  }

  drawScale() {
    const mostM = SCALE_BAR_PX / this.pxPerM;
    const decadeM = 10 ** Math.floor(Math.log10(mostM));
    const stepM = decadeM * ([5, 2].find((times) => times * decadeM <= mostM) || 1);
    const stepPx = stepM * this.pxPerM;
    $("scale").hidden = !this.metric;
    $("scale").style.width = `${stepPx}px`;
    $("scale").textContent = `${+stepM.toPrecision(1)} m`;
    const [[width, height], [left, top]] = [this.sizePx, this.toPx([0, 0])];
    let grid = "";
    for (let x = left % stepPx; !this.plan && x < width; x += stepPx) grid += `M${x} 0V${height}`;
    for (let y = top % stepPx; !this.plan && y < height; y += stepPx) grid += `M0 ${y}H${width}`;
    update($("grid"), "d", grid);
  }
}

/** Setting an attribute repaints, even if its value is the same. */
function update(element, name, value) {
  if (element.getAttribute(name) !== String(value)) element.setAttribute(name, value);
}
