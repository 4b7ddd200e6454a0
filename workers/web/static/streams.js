// The totals at the top, and each stream's partitions.

import { div, duration, element, number, numeric, plural, quiet, show, table, tile } from "./dom.js";

const RATE_WINDOW_MS = 20_000;
const STALE_S = 60;
const counts = [];

const sum = (partitions, key) => partitions.reduce((total, partition) => total + partition[key], 0);

export function showStreams(streams) {
  const partitions = streams.flatMap((stream) => stream.partitions);
  const age = Math.max(...partitions.map((partition) => partition.age_s));
  // A join topic repeats its inputs' records.
  const inputs = streams.filter((stream) => !stream.is_join);
  const counted = sum((inputs.length ? inputs : streams).flatMap((stream) => stream.partitions), "counted");
  const dead = sum(partitions, "dead_letters");
  show(
    document.querySelector("#totals"),
    tile("Records counted", number(counted)),
    tile("Records a second", rate(counted)),
    tile("Lag, in records", number(sum(partitions, "lag"))),
    tile("Age of answers", partitions.length ? duration(age) : "–", { warn: age > STALE_S }),
    tile("Dead letters", number(dead), { warn: dead > 0 }),
  );
  show(document.querySelector("#streams"), streams.map(card));
}

function rate(count) {
  const now = performance.now();
  counts.push({ count, now });
  while (counts.length > 2 && now - counts[1].now > RATE_WINDOW_MS) counts.shift();
  const [first] = counts;
  return counts.length < 2 ? "–" : number(Math.max(0, Math.round(((count - first.count) * 1000) / (now - first.now))));
}

function card({ name, topic, partitions, missing }) {
  const rows = partitions.map((each) => [
    String(each.partition),
    numeric(each.counted),
    numeric(each.offset),
    numeric(each.lag),
    numeric(each.dead_letters, each.dead_letters > 0),
    numeric(each.too_late, each.too_late > 0),
    { content: `${duration(each.age_s)} ago`, className: each.age_s > STALE_S ? "number warn" : "number" },
  ]);
  const unheard = missing.length ? ` · not heard from: ${missing.join(", ")}` : "";
  const count = new Set([...partitions.map((each) => each.partition), ...missing]).size;
  return div(
    "card stream",
    div("title", element("h2", {}, name), quiet(`topic ${topic} · ${plural(count, "partition")}${unheard}`)),
    div("rows", table(["Partition", "Counted", "Offset", "Lag", "Dead letters", "Too late", "Reported"], rows)),
  );
}
