// Draws a floor's areas on the map: their outlines, the names that fit, and the highlight.

import { $, label, shortened } from "./dom.js";

const NAME_FONT = "12px system-ui, sans-serif";
const NAME_HEIGHT_PX = 14;
const ruler = Object.assign(document.createElement("canvas").getContext("2d"), { font: NAME_FONT });
const before = (ring, at) => ring[(at || ring.length) - 1];
const signedM2 = (ring) => ring.reduce((sum, [x, y], at) => sum + (before(ring, at)[0] - x) * (y + before(ring, at)[1]), 0) / 2;

export class Outlines {
  constructor(areas) {
    // Browsers draw in single precision, too coarse for national grid coordinates, so these are relative.
    this.anchorM = areas.length ? areas[0].box_m[0] : [0, 0];
    this.areas = areas.map(measured).sort((a, b) => a.sizeM2 - b.sizeM2);
    this.marked = new Set();
    this.draw("open-areas", areas.filter((area) => area.walkable !== false));
    this.draw("shut-areas", areas.filter((area) => area.walkable === false));
    this.draw("marked-areas", []);
    for (const key of document.querySelectorAll(".of-areas")) key.hidden = !areas.length;
  }

  draw(id, areas) {
    const near = ([x, y]) => `${(x - this.anchorM[0]).toFixed(2)} ${(y - this.anchorM[1]).toFixed(2)}`;
    // Outlines wind one way and holes the other, so that overlapping areas do not cancel out.
    const wound = (ring, isHole) => (signedM2(ring) < 0 === Boolean(isHole) ? ring : [...ring].reverse());
    $(id).setAttribute("d", areas.flatMap((area) => area.rings_m.map(wound)).map((ring) => `M${ring.map(near).join("L")}Z`).join(""));
  }

  /** Highlights the areas whose `field` has this value. Null highlights none. */
  mark(value, field = "name") {
    if (value === this.markedValue) return;
    this.markedValue = value;
    this.marked = new Set(value ? this.areas.filter((area) => area[field] === value) : []);
    this.draw("marked-areas", [...this.marked]);
  }

  /** The areas that contain the position, smallest first. */
  at([x, y]) {
    return this.areas.filter((area) => area.rings_m.flatMap((ring) => crossingsM(ring, y)).filter((xM) => xM < x).length % 2);
  }

  /** Labels for the highlighted areas, and for those whose name fits at this zoom. No labels overlap. */
  names(map) {
    const [[width, height], taken] = [map.sizePx, []];
    for (const area of new Set([...this.marked, ...this.areas])) {
      const { text, textPx, roomM, middleM } = area;
      const fits = roomM[0] * map.pxPerM > textPx && roomM[1] * map.pxPerM > NAME_HEIGHT_PX;
      if (!text || !(fits || this.marked.has(area))) continue;
      const [x, y] = map.toPx(middleM);
      const covers = (other) => Math.abs(other.y - y) < NAME_HEIGHT_PX && 2 * Math.abs(other.x - x) < other.textPx + textPx;
      if (x > 0 && x < width && y > 0 && y < height && !taken.some(covers)) taken.push({ x, y, text, textPx, area });
    }
    return taken.map(({ x, y, text, area }) => label(this.marked.has(area) ? "area-name marked" : "area-name", [x, y], text));
  }
}

/** Places the name in the widest stretch at half the area's height, since the centre of an L is outside it. */
function measured(area) {
  const [[, lowM], [, highM]] = area.box_m;
  const yM = (lowM + highM) / 2;
  const xsM = area.rings_m.flatMap((ring) => crossingsM(ring, yM)).sort((a, b) => a - b);
  let [leftM, rightM] = [0, 0];
  for (let at = 0; at < xsM.length; at += 2) if (xsM[at + 1] - xsM[at] > rightM - leftM) [leftM, rightM] = xsM.slice(at);
  const text = area.name && shortened(area.name);
  const sizes = { sizeM2: Math.abs(signedM2(area.rings_m[0])), roomM: [rightM - leftM, highM - lowM], textPx: text && ruler.measureText(text).width };
  return { ...area, ...sizes, text, middleM: [(leftM + rightM) / 2, yM] };
}

/** The x of each place where the ring passes this y. */
function crossingsM(ring, yM) {
  return ring.flatMap(([x, y], at) => {
    const [lastX, lastY] = before(ring, at);
    return y > yM === lastY > yM ? [] : [x + ((yM - y) * (lastX - x)) / (lastY - y)];
  });
}
