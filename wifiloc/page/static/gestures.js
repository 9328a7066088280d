// Turns the mouse, the wheel and fingers into taps, pans and zooms, in the element's pixels.

const TAP_SLOP_PX = 8;
const DOUBLE_TAP = { withinMs: 500, withinPx: 20 };

export function watchGestures(element, { tap, pan, zoom }) {
  const pointers = new Map();
  let tapPx = null; // where a touch began, while it may still be a tap
  let landedMs = 0;
  let pinching = false; // stays true until the last finger lifts
  let lastTap = null;

  /** Reports a tap, unless it is the second half of a double tap. */
  function finishTap() {
    const isSecond = lastTap && landedMs - lastTap.ms < DOUBLE_TAP.withinMs &&
      Math.hypot(tapPx[0] - lastTap.px[0], tapPx[1] - lastTap.px[1]) < DOUBLE_TAP.withinPx;
    lastTap = { px: tapPx, ms: landedMs };
    if (!isSecond) tap(tapPx, landedMs);
  }

  document.addEventListener("pointerdown", (event) => element.contains(event.target) || (lastTap = null));

  function pixel(event) {
    const box = element.getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top];
  }

  function centreAndSpan() {
    const [a, b = a] = [...pointers.values()];
    return { centre: [(a[0] + b[0]) / 2, (a[1] + b[1]) / 2], span: Math.hypot(a[0] - b[0], a[1] - b[1]) };
  }

  element.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    element.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, pixel(event));
    tapPx = pointers.size === 1 ? pixel(event) : null;
    [landedMs, pinching] = [event.timeStamp, pointers.size > 1];
  });

  element.addEventListener("pointermove", (event) => {
    if (!pointers.has(event.pointerId)) return;
    const now = pixel(event);
    if (tapPx && Math.hypot(now[0] - tapPx[0], now[1] - tapPx[1]) < TAP_SLOP_PX) return;
    tapPx = lastTap = null;
    const before = centreAndSpan();
    pointers.set(event.pointerId, now);
    const after = centreAndSpan();
    pan(after.centre[0] - before.centre[0], after.centre[1] - before.centre[1], pinching);
    if (before.span && after.span) zoom(after.span / before.span, after.centre);
  });

  for (const type of ["pointerup", "pointercancel"]) {
    element.addEventListener(type, (event) => {
      if (pointers.delete(event.pointerId) && tapPx && type === "pointerup") finishTap();
      tapPx = null;
    });
  }

  element.addEventListener("wheel", (event) => {
    event.preventDefault();
    const deltaPx = event.deltaY * (event.deltaMode ? 30 : 1);
    zoom(Math.exp(-deltaPx / (event.ctrlKey ? 100 : 400)), pixel(event));
  }, { passive: false });
}
