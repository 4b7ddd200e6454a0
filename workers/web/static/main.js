// Follows the worker's status, and starts the rest of the page once the worker can answer.

import { ask, hasToken, keepToken, repeat } from "./api.js";
import { message, show } from "./dom.js";
import { watchModel } from "./models.js";
import { startQueries } from "./query.js";
import { showStreams } from "./streams.js";

const find = (selector) => document.querySelector(selector);
let started = false;

function report(health, kind, ...notices) {
  Object.assign(find("#health"), { textContent: health, className: `pill ${kind}` });
  show(find("#notices"), notices.map((text) => message(text, kind === "bad" ? "error" : "")));
}

async function refresh() {
  const status = await ask("status");
  find("#pipeline").textContent = status.pipeline;
  document.title = `${status.pipeline} · Sketchwood`;
  if (!status.roles.some(({ role }) => role === "query")) {
    const roles = status.roles.map(({ role, phase }) => `${role} (${phase})`).join(" and ");
    return report("No query role", "", `This worker runs ${roles}. Open one that has the query role.`);
  }
  if (!status.streams) return report("Starting", "", "This worker is still reading the global state.");
  if (!started) {
    const pipeline = await ask("pipeline");
    find("#content").hidden = false;
    started = true;
    startQueries(pipeline.examples);
    pipeline.models.forEach(watchModel);
  }
  showStreams(status.streams);
  const errors = status.streams.flatMap((stream) => stream.errors);
  if (errors.length) report("Data lost", "bad", ...errors);
  else if (!status.alive) report("Stuck", "bad", "One of this worker's roles has stopped making progress.");
  else report(status.ready ? "Live" : "Restoring", status.ready ? "good" : "");
}

function signIn() {
  report("Locked", "", ...(hasToken() ? ["That is not this worker's token."] : []));
  find("#content").hidden = true;
  find("#sign-in").hidden = false;
  find("#sign-in input").focus();
  find("#sign-in").onsubmit = (event) => {
    event.preventDefault();
    keepToken(find("#sign-in input").value.trim());
    location.reload();
  };
}

repeat(() =>
  refresh().catch((error) => {
    if (error.status === 401) signIn();
    else report("Offline", "bad", error.message);
    return error.status !== 401;
  }),
);
