// Shows a query's answer: a chart where its shape suits one, the rows, and what they cover.

import { drawBars, drawLines } from "./charts.js";
import { div, duration, element, isNumber, message, number, plural, range, show, table, text, tile, time } from "./dom.js";

const MOST_ROWS = 500;
const MOST_BARS = 40;
const MOST_SERIES = 8;

const isCollection = (value) => value !== null && typeof value === "object";
const label = (value) => (value === null ? "NULL" : String(value));

export function showAnswer(container, answer, tookMs) {
  const readable = (value, column) => (value && answer.types[column] === "time" ? time(value) : value);
  answer.rows = answer.rows.map((row) => row.map(readable));
  answer.bounds = answer.bounds.map((row) => row.map((own, at) => (Array.isArray(own) ? own.map((side) => readable(side, at)) : own)));
  const [messages, chart, rows, covers] = partsOf(container);
  const unheard = answer.covers.missing.length ? [`Not heard from: ${answer.covers.missing.join(", ")}.`] : [];
  show(messages, [...answer.warnings, ...unheard].map((text) => message(text)));
  const drawing = chartOf(answer);
  chart.hidden = !drawing;
  drawing?.(chart);
  const isSummary = answer.rows.length === 1 && answer.rows[0].every(isNumber);
  show(rows, isSummary ? tiles(answer) : rowsOf(answer));
  covers.textContent = coverage(answer, tookMs);
}

export function showError(container, text) {
  const [messages, chart, rows, covers] = partsOf(container);
  show(messages, message(text, "error"));
  chart.hidden = true;
  rows.replaceChildren();
  covers.replaceChildren();
}

const partsOf = (container) => [".messages", ".chart", ".rows", ".covers"].map((part) => container.querySelector(part));

const tiles = ({ columns, rows: [row], bounds: [bounds] }) =>
  div("tiles", columns.map((name, at) => tile(name, number(row[at]), { note: bounds[at] ? range(bounds[at]) : "exact" })));

function rowsOf({ columns, types, rows, bounds }) {
  const cell = (value, own, column) => {
    // A leading exact integer is most likely an id or a year, which read badly with separators.
    if (column === 0 && columns.length > 1 && !own && isNumber(value)) return String(value);
    return { content: content(value, own), className: isNumber(value) || (own && ["number", "integer"].includes(types[column])) ? "number" : "" };
  };
  const shown = rows.slice(0, MOST_ROWS);
  return table(columns, shown.map((row, at) => row.map((value, column) => cell(value, bounds[at][column], column))));
}

function content(value, bounds) {
  if (isCollection(value)) {
    if (Array.isArray(value)) return value.map((each, at) => div("", content(each, bounds?.[at])));
    return bins(value, bounds).map((bin) => div("", `${bin.x}: `, content(bin.y, bin.bounds)));
  }
  return [element("span", { className: value === null ? "null" : "" }, text(value)), bounds && element("span", { className: "bounds" }, range(bounds))];
}

/** A histogram's keys are its bins' upper ends. JavaScript would put those that look like integers first. */
function bins(histogram, bounds) {
  const end = (key) => (Number.isNaN(Number(key)) ? Infinity : Number(key));
  return Object.keys(histogram)
    .sort((a, b) => end(a) - end(b))
    .map((key, at, keys) => {
      const [low, high] = [at && number(end(keys[at - 1])), number(end(key))];
      const x = !at ? `up to ${high}` : end(key) < Infinity ? `${low} to ${high}` : `over ${low}`;
      return { x, y: histogram[key], bounds: bounds?.[key] };
    });
}

function coverage({ rows, bounds, covers }, tookMs) {
  const partitions = Object.values(covers.offsets).flatMap(Object.keys).length;
  const parts = [
    `${rows.length > MOST_ROWS ? `The first ${MOST_ROWS} of ` : ""}${plural(rows.length, "row")} in ${Math.round(tookMs)} ms`,
    bounds.flat().some((each) => each !== null) ? "ranges hold 95% of the time" : "values are exact",
    covers.age_s != null && `covers ${plural(partitions, "partition")}, ${duration(covers.age_s)} old`,
    covers.from && `${time(covers.from)} to ${time(covers.to)} UTC`,
  ];
  return parts.filter(Boolean).join("  ·  ");
}

/** A function that draws the answer, or null. */
function chartOf({ columns, types, rows, bounds, covers }) {
  const all = columns.map((_, column) => column);
  const where = (...wanted) => all.filter((column) => wanted.includes(types[column]));
  const [histogram] = where("map");
  const measures = where("number", "integer").filter((column) => column > 0);
  const nameOf = (row, used) => used.map((column) => label(row[column])).join(", ");
  // A later column is an aggregate, such as min(ts), if it has bounds or the keys before it already identify the rows.
  const keys = [];
  for (const column of where("text", "number", "integer", "boolean", "time", "date")) {
    const isAggregate = bounds.some((row) => row[column]) || new Set(rows.map((row) => nameOf(row, keys))).size === rows.length;
    if (column === 0 || !(isAggregate || measures.includes(column))) keys.push(column);
  }

  if (histogram !== undefined && rows.length && rows.length <= MOST_SERIES) {
    const series = rows.map((row, at) => ({
      name: nameOf(row, keys) || columns[histogram],
      points: bins(row[histogram] ?? {}, bounds[at][histogram]),
    }));
    return (container) => drawBars(container, series);
  }
  const isOfData = Object.keys(covers.offsets).length > 0; // DESCRIBE is not
  if (!isOfData || rows.length < 2 || !measures.length || !keys.length || keys.length > 3) return null;

  const clock = where("time", "date").find((column) => keys.includes(column));
  const along = clock === undefined ? keys : [clock];
  const apart = keys.filter((column) => !along.includes(column));
  const points = new Map();
  rows.slice(0, clock === undefined ? MOST_BARS : undefined).forEach((row, at) => {
    if (row[clock] === null) return;
    for (const measure of measures) {
      const name = [nameOf(row, apart), (measures.length > 1 || !apart.length) && columns[measure]].filter(Boolean).join(": ");
      if (!points.has(name)) points.set(name, []);
      points.get(name).push({ x: nameOf(row, along), y: row[measure], bounds: bounds[at][measure] });
    }
  });
  const series = [...points].slice(0, MOST_SERIES).map(([name, own]) => ({ name, points: own }));
  if (clock === undefined) return (container) => drawBars(container, series);
  for (const one of series) one.points.sort((a, b) => (a.x < b.x ? -1 : 1));
  return (container) => drawLines(container, series);
}
