// Polls the device's state, and passes it to the mode: LiveMode or SurveyMode.

import { Forbidden, act, get, pause } from "./device.js";
import { $, setText } from "./dom.js";
import { Floors } from "./floors.js";
import { LiveMode } from "./live.js";
import { FloorMap } from "./map.js";
import { SurveyMode } from "./survey.js";

const POLL_MS = 150;
const RETRY_MS = 1000;
const TIMER_MS = 250;
const ZOOM_STEP = 1.6;
const REPLAY_WORDS = {
  playing: ["Replaying a recording.", "Pause"],
  paused: ["The replay is paused.", "Play"],
  ended: ["The replay has ended.", "Play again"],
};

const map = new FloorMap();
const floors = new Floors(map);
let mode = null;
let shown = null; // the newest state
let wake = () => {};

map.marks = () => (mode ? mode.marks() : []);
$("zoom-in").onclick = () => map.zoom(ZOOM_STEP);
$("zoom-out").onclick = () => map.zoom(1 / ZOOM_STEP);
$("fit").onclick = () => map.fit();
$("legend").open = innerWidth > 700 && innerHeight > 500;

function showReplay(replay) {
  $("replay").hidden = !replay;
  if (!replay) return;
  setText("phase", REPLAY_WORDS[replay.phase][0]);
  setText("play", REPLAY_WORDS[replay.phase][1]);
  $("play").hidden = replay.phase === "ended" && !replay.repeatable;
  $("play").onclick = () => act(replay.phase === "playing" ? "pause" : "play").catch(disconnect);
}

async function refresh() {
  const askedMs = performance.now();
  const state = { ...(await get("state")), askedMs, receivedMs: performance.now() };
  if (shown && state.mode !== shown.mode) return location.reload();
  if (!mode) {
    document.body.dataset.mode = state.mode;
    mode = new (state.mode === "view" ? LiveMode : SurveyMode)(map, floors, () => wake());
  }
  mode.onState(state);
  await floors.sync(state);
  $("offline").hidden = true;
  setText("name", state.name);
  showReplay(state.replay);
  shown = state;
  mode.show(state);
}

function disconnect(error) {
  const restarted = "wifiloc has restarted. Open the new link that it printed.";
  setText("offline", error instanceof Forbidden ? restarted : "No connection to the device. Trying again…");
  $("offline").hidden = false;
  $("replay").hidden = true;
  if (mode) mode.disconnect();
}

async function poll() {
  for (;;) {
    const [startedMs, woken] = [performance.now(), new Promise((resolve) => (wake = resolve))];
    let waitMs = POLL_MS;
    try {
      await refresh();
    } catch (error) {
      disconnect(error);
      waitMs = RETRY_MS;
    }
    map.redraw();
    await Promise.race([woken, pause(Math.max(20, waitMs - (performance.now() - startedMs)))]);
  }
}

// A request may hang, so a timer watches the state's age independently of the polling.
setInterval(() => shown && mode.onTimer(), TIMER_MS);
poll();
