// Asks the device for its state, again and again, and hands it to the mode that the device is in.

import { Forbidden, act, get, pause } from "./device.js";
import { $, setText } from "./dom.js";
import { Floors } from "./floors.js";
import { LiveMode } from "./live.js";
import { FloorMap } from "./map.js";
import { SurveyMode } from "./survey.js";

const POLL_MS = 150;
const RETRY_MS = 1000;
const AGEING_MS = 250;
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
  mode.hear(state);
  await floors.sync(state);
  $("offline").hidden = true;
  setText("name", state.name);
  showReplay(state.replay);
  mode.show((shown = state));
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
    const waitMs = await refresh().then(() => POLL_MS, (error) => (disconnect(error), RETRY_MS));
    map.redraw();
    await Promise.race([woken, pause(Math.max(20, waitMs - (performance.now() - startedMs)))]);
  }
}

// A request that hangs says nothing, so the state's age is watched apart from the polling.
setInterval(() => shown && mode.age(), AGEING_MS);
poll();
