// A learner's drift events. `seen` is the row among those of all partitions, as on the charts.

import { element, number, percent, plural, quiet, time } from "./dom.js";

export function driftList(events) {
  const item = (event) => element("li", {}, sentence(event), quiet(particulars(event)));
  return events.length ? events.toReversed().map(item) : quiet("None so far.");
}

export const driftMarks = (events) => events.map((event) => ({ seen: event.seen, text: `${sentence(event)}\n${particulars(event)}` }));

function sentence({ event, from, to, path }) {
  if (event === "window") return `Errors rose, so the window shrank from ${plural(from, "row")} to ${number(to)}`;
  const where = path.length ? `Where ${path.join(" and ")}` : "At the root";
  return `${where}: ${to.test ?? "a leaf"} replaced ${from.test ?? "a leaf"}`;
}

function particulars({ from, to, partition, seen, time: microseconds }) {
  const when = microseconds != null && `${time(new Date(Number(microseconds) / 1000).toISOString()).slice(0, -4)} UTC`;
  const gain = to?.accuracy != null && `accuracy there ${percent(from.accuracy, 0)} to ${percent(to.accuracy, 0)}`;
  return [when, `row ${number(seen)} of the chart`, `partition ${partition}`, gain].filter(Boolean).join(" · ");
}
