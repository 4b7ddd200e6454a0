// Shows a query's answer: a chart where its shape suits one, the rows, and what they cover.

import { bins, chartOf } from "./answer_chart.js";
import { clock, div, duration, element, isNumber, message, numbersApart, plural, range, show, table, text, tile, time } from "./dom.js";

const MOST_ROWS = 500;

const isCollection = (value) => value !== null && typeof value === "object";
const partsOf = (container) => [".messages", ".chart", ".left-out", ".rows", ".covers"].map((part) => container.querySelector(part));

export function showAnswer(container, answer, tookMs) {
  const readable = (value, column) => (value && answer.types[column] === "time" ? time(value) : value);
  answer.rows = answer.rows.map((row) => row.map(readable));
  answer.bounds = answer.bounds.map((row) => row.map((own, at) => (Array.isArray(own) ? own.map((side) => readable(side, at)) : own)));
  const [messages, chart, leftOut, rows, covers] = partsOf(container);
  const unheard = answer.covers.missing.length ? [`Not heard from: ${answer.covers.missing.join(", ")}.`] : [];
  show(messages, [...answer.warnings, ...unheard].map((text) => message(text)));
  const drawing = chartOf(answer);
  chart.parentNode.hidden = !drawing;
  drawing?.draw(chart);
  show(leftOut, drawing?.notes.join(" "));
  const written = numbersApart([answer.rows, answer.bounds].flatMap((part) => part.slice(0, MOST_ROWS)).flat(Infinity));
  const isSummary = answer.rows.length === 1 && answer.rows[0].every(isNumber);
  show(rows, (isSummary ? tiles : rowsOf)(answer, written));
  show(covers, coverage(answer, tookMs));
}

export function showError(container, text) {
  const [messages, chart, , rows, covers] = partsOf(container);
  show(messages, message(text, "error"));
  chart.parentNode.hidden = true;
  show(rows);
  show(covers);
}

const tiles = ({ columns, rows: [row], bounds: [bounds] }, written) =>
  div("tiles", columns.map((name, at) => tile(name, written(row[at]), { note: bounds[at] ? range(bounds[at], written) : "exact" })));

function rowsOf({ columns, types, rows, bounds, aggregated }, written) {
  const cell = (value, own, column) => {
    // A number that names a group is most likely an id or a year, which read badly with separators.
    if (!aggregated[column] && !own && isNumber(value)) return { content: String(value), className: "whole" };
    const isMeasure = isNumber(value) || (own && ["number", "integer"].includes(types[column]));
    return { content: content(value, own, written), className: isMeasure ? "number" : ["time", "date"].includes(types[column]) ? "whole" : "" };
  };
  const shown = rows.slice(0, MOST_ROWS);
  return table(columns, shown.map((row, at) => row.map((value, column) => cell(value, bounds[at][column], column))));
}

function content(value, bounds, written) {
  if (isCollection(value)) {
    if (Array.isArray(value)) return value.map((each, at) => div("", content(each, bounds?.[at], written)));
    return bins(value, bounds).map((bin) => div("", `${bin.x}: `, content(bin.y, bin.bounds, written)));
  }
  const shown = element("span", { className: value === null ? "null" : "" }, text(value, written));
  return [shown, bounds && element("span", { className: "bounds" }, range(bounds, written))];
}

function coverage({ rows, bounds, covers }, tookMs) {
  const partitions = Object.values(covers.offsets).flatMap(Object.keys).length;
  const parts = [
    `${rows.length > MOST_ROWS ? `The first ${MOST_ROWS} of ` : ""}${plural(rows.length, "row")} in ${Math.round(tookMs)} ms`,
    bounds.flat().some((each) => each !== null) ? "ranges hold 95% of the time" : "values are exact",
    covers.age_s != null && `covers ${plural(partitions, "partition")}, ${duration(covers.age_s)} old at ${clock(new Date())}`,
    covers.from && `${time(covers.from)} to ${time(covers.to)} UTC`,
  ];
  return parts.filter(Boolean).join("  ·  ");
}
