// The totals at the top, and each stream's partitions and dead letters.

import { ask } from "./api.js";
import { div, duration, element, find, message, number, numeric, plural, quiet, show, table, tile, titled } from "./dom.js";

const RATE_WINDOW_MS = 20_000;
const REASONS_EVERY_MS = 10_000;
const MOST_REASONS = 10;
const counts = [];
const letters = { reasons: [], error: null, count: 0, askedAt: -Infinity };
let last = null;

const sum = (parts, key) => parts.reduce((total, part) => total + part[key], 0);

export function showStreams(streams, state) {
  const partitions = streams.flatMap((stream) => stream.partitions);
  // A join topic repeats its inputs' records.
  const counted = sum(streams.flatMap((stream) => (stream.is_join ? [] : stream.partitions)), "counted");
  const [age, dead] = [Math.max(...partitions.map((partition) => partition.age_s)), sum(partitions, "dead_letters")];
  last = { at: Date.now(), counted, age, dead };
  const isMoving = ["live", "catching up"].includes(state);
  if (!isMoving) counts.length = 0;
  showTotals(isMoving ? rate(counted) : null, state === "no broker" ? null : sum(streams, "lag"), state === "live");
  show(find("#streams"), streams.map(card));
  askForReasons(dead);
}

/** For when the worker cannot tell: what it last said grows older, and the rest is not known. */
export function showAge() {
  counts.length = 0;
  if (last) showTotals(null, null, false);
}

function showTotals(perSecond, lag, isLive) {
  const age = last.age + (Date.now() - last.at) / 1000;
  show(
    find("#totals"),
    tile("Records counted", number(last.counted)),
    tile("Records a second", number(perSecond)),
    tile("Lag, in records", number(lag), { warn: !isLive && lag !== 0 }),
    tile("Age of answers", Number.isFinite(age) ? duration(age) : "–", { warn: !isLive }),
    tile("Dead letters", number(last.dead), { warn: last.dead > 0 }),
  );
}

function rate(count) {
  const now = performance.now();
  counts.push({ count, now });
  while (counts.length > 2 && now - counts[1].now > RATE_WINDOW_MS) counts.shift();
  const [first] = counts;
  return counts.length < 3 ? null : Math.max(0, Math.round(((count - first.count) * 1000) / (now - first.now)));
}

/** The worker reads Kafka for them, so they are asked for seldom, and only when there are new ones. */
async function askForReasons(count) {
  if (count === letters.count || performance.now() - letters.askedAt < REASONS_EVERY_MS) return;
  letters.askedAt = Infinity;
  const outcome = await ask("dead-letters").then(({ reasons }) => ({ reasons, count, error: null }), (error) => ({ error }));
  Object.assign(letters, outcome, { askedAt: performance.now() });
}

function card({ name, topic, partitions, missing, silent, is_read, is_absent }) {
  const rows = partitions.map((each) => [
    String(each.partition),
    numeric(each.counted),
    numeric(each.offset),
    numeric(each.lag),
    numeric(each.dead_letters, each.dead_letters > 0),
    numeric(each.too_late, each.too_late > 0),
    { content: `${duration(each.age_s)} ago`, className: silent.includes(each.partition) ? "number warn" : "number" },
  ]);
  const count = new Set([...partitions.map((each) => each.partition), ...missing]).size;
  const size = !is_read ? "no rollup or model reads it" : is_absent ? "does not exist" : plural(count, "partition");
  const unheard = missing.length ? ` · not heard from: ${missing.join(", ")}` : "";
  return div(
    "card stream",
    div("title", element("h2", {}, name), quiet(`topic ${topic} · ${size}${unheard}`)),
    div("rows", rows.length > 0 && table(["Partition", "Counted", "Offset", "Lag", "Dead letters", "Too late", "Reported"], rows)),
    sum(partitions, "dead_letters") > 0 && titled("Why the newest dead letters could not be read", reasonsOf(name)),
  );
}

function reasonsOf(stream) {
  if (letters.error) return message(letters.error.message);
  const own = letters.reasons.filter((each) => each.stream === stream).slice(0, MOST_REASONS);
  const item = (each) =>
    element("li", {}, each.reason, quiet(`${plural(each.letters, "record")}, the last at offset ${each.offset} of partition ${each.partition}`));
  return own.length ? element("ul", { className: "events" }, own.map(item)) : quiet("`sketchwood dead-letters` lists all that are still waiting.");
}
