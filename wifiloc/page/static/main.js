// Asks the device for its state, again and again, and hands it to the mode that the device is in.

import { Refusal, act, get } from "./device.js";
import { $, setText } from "./dom.js";
import { Floors } from "./floors.js";
import { LiveMode } from "./live.js";
import { FloorMap } from "./map.js";
import { SurveyMode } from "./survey.js";

const POLL_MS = 150;
const RETRY_MS = 1000;
const ZOOM_STEP = 1.6;
const REPLAY_WORDS = {
  playing: ["Replaying a recording.", "Pause"],
  paused: ["The replay is paused.", "Play"],
  ended: ["The replay has ended.", "Play again"],
};

const map = new FloorMap();
const floors = new Floors(map);
let mode = null;
let modeName = null;

map.marks = () => (mode ? mode.marks() : []);
$("zoom-in").onclick = () => map.zoom(ZOOM_STEP);
$("zoom-out").onclick = () => map.zoom(1 / ZOOM_STEP);
$("fit").onclick = () => map.fit();

function showReplay(replay) {
  $("replay").hidden = !replay;
  if (!replay) return;
  setText("phase", REPLAY_WORDS[replay.phase][0]);
  setText("play", REPLAY_WORDS[replay.phase][1]);
  $("play").hidden = replay.phase === "ended" && !replay.repeatable;
  $("play").onclick = () => act(replay.phase === "playing" ? "pause" : "play").catch(disconnect);
}

async function refresh() {
  const state = { ...(await get("state")), receivedS: performance.now() / 1000 };
  if (!mode) {
    document.body.dataset.mode = modeName = state.mode;
    mode = new (state.mode === "view" ? LiveMode : SurveyMode)(map, floors);
  }
  if (state.mode !== modeName) return location.reload();
  $("offline").hidden = true;
  setText("name", state.name);
  showReplay(state.replay);
  await floors.syncList(state);
  await mode.show(state);
}

function disconnect(error) {
  const restarted = "wifiloc has restarted. Open the new link that it printed.";
  setText("offline", error instanceof Refusal ? restarted : "No connection to the device. Trying again…");
  $("offline").hidden = false;
  $("replay").hidden = true;
  if (mode) mode.disconnect();
}

async function poll() {
  const started = performance.now();
  const waitMs = await refresh().then(() => POLL_MS, (error) => (disconnect(error), RETRY_MS));
  map.redraw();
  setTimeout(poll, Math.max(20, waitMs - (performance.now() - started)));
}

poll();
