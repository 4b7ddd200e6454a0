// Follows the worker's status, and lays the page out for whatever pipeline the worker runs.

import { ask, hasToken, keepToken, pause } from "./api.js";
import { clock, find, message, show } from "./dom.js";
import { showModels } from "./models.js";
import { offerExamples } from "./query.js";
import { showStanding } from "./standing.js";
import { showAge, showStreams } from "./streams.js";

const EVERY_MS = 1000;
const PATIENCE_MS = 4000;
const PASSING = ["catching up", "connecting", "late", "locked", "no query role", "restoring", "starting"];
const MOVING = ["live", "catching up"];

let [edition, queries, heardAt] = [null, [], null];

function report({ state, reasons = [] }) {
  const kind = state === "live" ? "good" : PASSING.includes(state) ? "" : "bad";
  find("#health").className = `pill ${kind}`;
  show(find("#health"), state[0].toUpperCase() + state.slice(1));
  show(find("#notices"), reasons.map((text) => message(text, kind === "bad" ? "error" : "")));
  find("#content").classList.toggle("old", !MOVING.includes(state));
}

async function refresh() {
  const status = await ask("status", null, PATIENCE_MS);
  find("#pipeline").textContent = status.pipeline;
  document.title = `${status.pipeline} · Sketchwood`;
  report(status.health);
  if (!status.streams) return showAge();
  heardAt = new Date();
  find("#content").hidden = false;
  if (edition !== status.edition) layOut((edition = status.edition)).catch(() => (edition = null));
  showStreams(status.streams, status.health.state);
  showStanding(queries, status.queries);
}

/** Not awaited, because its examples may be slow, and the status must not wait for them. */
async function layOut(wanted) {
  const pipeline = await ask("pipeline");
  if (edition !== wanted) return;
  queries = pipeline.queries;
  offerExamples(pipeline.examples);
  showModels(pipeline.models);
}

function signIn() {
  report({ state: "locked", reasons: hasToken() ? ["That is not this worker's token."] : [] });
  find("#content").hidden = true;
  find("#sign-in").hidden = false;
  find("#sign-in input").focus();
  find("#sign-in").onsubmit = (event) => {
    event.preventDefault();
    keepToken(find("#sign-in input").value.trim());
    location.reload();
  };
}

async function follow() {
  for (; ; await pause(EVERY_MS)) {
    try {
      if (!document.hidden || !heardAt) await refresh();
    } catch (error) {
      if (error.status === 401) return signIn();
      report({ state: "offline", reasons: [error.message + (heardAt ? ` The figures below are from ${clock(heardAt)}.` : "")] });
      showAge();
    }
  }
}

// A hidden tab asks nothing, so what it last heard may no longer be true when it is shown again.
document.onvisibilitychange = () => find("#sign-in").hidden && report({ state: "connecting" });
follow();
