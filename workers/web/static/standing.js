// The standing queries, each with its last run where this worker knows it.

import { clock, div, element, find, message, quiet, show } from "./dom.js";
import { choose } from "./query.js";

const KINDS = { current: "good", behind: "", lost: "bad", failed: "bad" };

export function showStanding(queries, runs) {
  find("#standing").hidden = !queries.length;
  show(find("#standing .list"), queries.map((query) => item(query, Object.hasOwn(runs, query.name) && runs[query.name])));
}

function item({ name, sql, every, output, metric }, run) {
  const targets = [output && `topic ${output}`, metric && "Prometheus"].filter(Boolean).join(" and ");
  const when = run ? `last run at ${clock(new Date(1000 * run.at))}` : "this worker has not run it, and another may have";
  const open = () => {
    choose(sql);
    find("#query").scrollIntoView();
  };
  return div(
    "standing",
    div(
      "title",
      element("b", {}, name),
      run && element("span", { className: `pill ${KINDS[run.state]}` }, run.state),
      quiet(`every ${every}${targets && `, to ${targets}`} · ${when}`),
      element("button", { className: "plain", ariaLabel: `Ask ${name} now`, onclick: open }, "Ask now"),
    ),
    run?.reason && message(run.reason, KINDS[run.state] ? "error" : ""),
    element("pre", {}, sql.trim()),
  );
}
