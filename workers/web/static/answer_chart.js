// Chooses a chart for an answer. Where it cannot show every group, it shows the largest and says so.

import { drawBars, drawLines } from "./charts.js";
import { isNumber, number, numbersApart, plural } from "./dom.js";

const MOST_BARS = 40;
const MOST_SERIES = 8;

const size = (values) => values.reduce((total, value) => total + (isNumber(value) ? Math.abs(Number(value)) : 0), 0);

/** {draw(container), notes}, or null. */
export function chartOf({ columns, types, rows, bounds, aggregated }) {
  const where = (...wanted) => [...columns.keys()].filter((column) => wanted.includes(types[column]));
  const keys = where("text", "number", "integer", "boolean", "time", "date").filter((column) => !aggregated[column]);
  if (!keys.length && rows.length > 1 && !["map", "list"].includes(types[0])) keys.push(0); // such as a cohort, which is a min(ts)
  const [histogram] = where("map");
  const measures = where("number", "integer").filter((column) => aggregated[column] && !keys.includes(column));
  const nameOf = (at, used) => used.map((column) => String(rows[at][column] ?? "NULL")).join(", ");
  const notes = [];

  /** The `most` largest of these, in their order. */
  function largest(all, sizeOf, most, noun) {
    if (all.length <= most) return all;
    notes.push(`The chart has the largest ${most} of ${plural(all.length, noun)}, and leaves out ${number(all.length - most)}.`);
    const sizes = new Map(all.map((each) => [each, sizeOf(each)]));
    const kept = new Set(all.toSorted((a, b) => sizes.get(b) - sizes.get(a)).slice(0, most));
    return all.filter((each) => kept.has(each));
  }

  if (histogram !== undefined && rows.length) {
    const counts = (at) => rows[at][histogram] ?? {};
    const shown = largest([...rows.keys()], (at) => size(Object.values(counts(at))), MOST_SERIES, "group");
    const series = shown.map((at) => ({ name: nameOf(at, keys) || columns[histogram], points: bins(counts(at), bounds[at][histogram]) }));
    return { draw: (container) => drawBars(container, series), notes };
  }
  if (rows.length < 2 || !measures.length || !keys.length) return null;

  const clock = keys.find((column) => ["time", "date"].includes(types[column]));
  const along = clock === undefined ? keys : [clock];
  const sizeOf = (group) => size(group.map((at) => rows[at][measures[0]]));
  const placed =
    clock === undefined
      ? largest([...rows.keys()], (at) => sizeOf([at]), MOST_BARS, "group")
      : [...rows.keys()].filter((at) => rows[at][clock] !== null).sort((a, b) => (rows[a][clock] < rows[b][clock] ? -1 : 1));
  const apart = keys.filter((column) => !along.includes(column));
  const groups = [...Map.groupBy(placed, (at) => nameOf(at, apart))].sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
  const drawn = measures.slice(0, Math.max(1, Math.floor(MOST_SERIES / groups.length)));
  if (drawn.length < measures.length) notes.push(`The chart has only ${drawn.map((measure) => columns[measure]).join(", ")}.`);
  const series = largest(groups, ([, group]) => sizeOf(group), MOST_SERIES, "group").flatMap(([name, group]) =>
    drawn.map((measure) => ({
      name: [name, (drawn.length > 1 || !name) && columns[measure]].filter(Boolean).join(": "),
      points: group.map((at) => ({ x: nameOf(at, along), y: rows[at][measure], bounds: bounds[at][measure] })),
    })),
  );
  return { draw: (container) => (clock === undefined ? drawBars : drawLines)(container, series), notes };
}

/** A histogram's keys are its bins' upper ends. JavaScript would put those that look like integers first. */
export function bins(histogram, bounds) {
  const end = (key) => (Number.isNaN(Number(key)) ? Infinity : Number(key));
  const keys = Object.keys(histogram).sort((a, b) => end(a) - end(b));
  const written = numbersApart(keys.map(end));
  return keys.map((key, at) => {
    const [low, high] = [at && written(end(keys[at - 1])), written(end(key))];
    const x = !at ? `up to ${high}` : end(key) < Infinity ? `${low} to ${high}` : `over ${low}`;
    return { x, y: histogram[key], bounds: bounds?.[key] };
  });
}
