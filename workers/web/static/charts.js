// Charts in plain SVG. A series is {name, points: [{x, y, bounds}]}. Positions are percentages, so charts resize by themselves.

import { digitsFor, div, element, isNumber, numbersApart, percent, range, show, text } from "./dom.js";

const COLOURS = ["#1f8a63", "#3f6fd1", "#d9822b", "#9a55c4", "#cf4a62", "#1b9aaa", "#8a8f2a", "#6b7a8f"];
const LONGEST_LABEL = 22;
const [CHARACTER_PX, SLANTED_LABEL_PX, MARGINS_PX] = [7, 22, 80];

export const colour = (index) => COLOURS.at(index % COLOURS.length);
const short = (label) => (label.length > LONGEST_LABEL ? `${label.slice(0, LONGEST_LABEL)}…` : label);
const compact = (n, maximumSignificantDigits = 6) =>
  n.toLocaleString("en-US", { notation: Math.abs(n) < 1e15 ? "compact" : "scientific", maximumSignificantDigits });
const labelsOf = (series) => [...new Set(series.flatMap(({ points }) => points.map(({ x }) => x)))];

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  const isPosition = (name) => /^(c?[xy]\d?|width|height)$/.test(name);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, isPosition(name) ? `${value}%` : value);
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

/** A function from a value to its position, with round `ticks`. The range has a margin, except below a least value of 0. */
function scale(values, margin) {
  const sorted = values.filter(isNumber).map(Number).sort((a, b) => a - b);
  const [least, most] = [sorted[0] ?? 0, sorted.at(-1) ?? 0];
  const pad = most > least ? (most - least) * margin : Math.abs(most) / 10 || 1;
  const [low, high] = [least && least - pad, most + pad];
  const power = 10 ** Math.floor(Math.log10((high - low) / 6));
  const step = power * ([1, 2, 5].find((factor) => 6 * factor * power >= high - low) ?? 10);
  const ticks = [0, 1, 2, 3, 4, 5, 6].map((count) => (Math.ceil(low / step) + count) * step).filter((tick) => tick <= high);
  return Object.assign((value) => (100 * (Number(value) - low)) / (high - low), { ticks });
}

/** `across(x, index)` is the position of a series' point, and `marks(points, zero)` draws the series. */
function draw(container, series, chart) {
  const { across, ticks, marks, include = [], format = compact } = chart;
  const hidden = (container.hiddenSeries ??= new Set());
  const shown = series.map(({ name, points }) => (series.length > 1 && hidden.has(name) ? [] : points));
  const values = shown.flat().flatMap(({ y, bounds }) => [y, ...(bounds ?? [])]);
  const [up, written] = [scale([...include, ...values], 0.06), numbersApart(values)];
  const down = (value) => (isNumber(value) ? 100 - up(value) : null);
  const placed = shown.map((points, index) =>
    points.map(({ x, y, bounds, tip = `${x}\n${series[index].name}: ${text(y, written)}${bounds ? ` (${range(bounds, written)})` : ""}` }) => {
      const [low, high] = (bounds ?? [y, y]).map(down); // a side with no bound reaches the chart's edge
      return { at: across(x, index), top: down(y), low: low ?? 100, high: high ?? 0, bounds, tip };
    }),
  );
  const grid = (y, label) => [svg("line", { class: "grid", x2: 100, y1: y, y2: y }), svg("text", { class: "ytick", y, dx: -8 }, label)];
  const plot = svg("svg", {}, up.ticks.map((tick) => grid(down(tick), format(tick, digitsFor(up.ticks)))));
  const widthPx = Math.max(container.clientWidth - MARGINS_PX, 100);
  const isSlanted = ticks.some(([, label]) => label.length * ticks.length * CHARACTER_PX > widthPx);
  const labelled = ticks.filter((_, at) => !isSlanted || at % Math.ceil((ticks.length * SLANTED_LABEL_PX) / widthPx) === 0);
  plot.append(...labelled.map(([x, label]) => svg("text", { class: "xtick", x, y: 100, dy: 17 }, label)));
  plot.append(...placed.map((points, index) => svg("g", { color: colour(index) }, marks(points, down(0)))));
  plot.classList.toggle("slanted", isSlanted);
  const toggle = (name) => {
    if (!hidden.delete(name)) hidden.add(name);
    draw(container, series, chart);
  };
  const keys = series.map(({ name }) => element("button", { ariaPressed: !hidden.has(name), onclick: () => toggle(name) }, short(name)));
  keys.forEach((key, index) => key.style.setProperty("--series", colour(index)));
  if (!container.firstChild) container.append(div("legend"), svg("svg", {}), div("tooltip"));
  const [legend, old, tooltip] = container.children;
  show(legend, keys.length > 1 && keys);
  old.replaceWith(plot);
  container.onpointermove = (event) => showNearest(tooltip, placed.flat(), plot.getBoundingClientRect(), event);
}

function showNearest(tooltip, points, { x, y, width, height }, { clientX, clientY }) {
  const spots = points.map(({ at, top, high, tip }) => ({ left: x + (width * at) / 100, top: y + (height * (top ?? high)) / 100, tip }));
  const distance = ({ left, top }) => Math.abs(left - clientX) + Math.abs(top - clientY) / 8;
  const nearest = spots.reduce((best, spot) => (distance(spot) <= distance(best) ? spot : best), spots[0]);
  tooltip.textContent = nearest?.tip;
  Object.assign(tooltip.style, { left: `${nearest?.left}px`, top: `${nearest?.top}px` });
}

/** A side with no bound has no cap, and makes the line dashed. */
function whisker({ at, low, high, bounds }) {
  const caps = [low, high].map((y, side) => isNumber(bounds[side]) && svg("line", { x1: at - 0.6, x2: at + 0.6, y1: y, y2: y }));
  return svg("g", { class: "whisker" }, svg("line", { class: caps.every(Boolean) ? "" : "open", x1: at, x2: at, y1: low, y2: high }), caps);
}

/** A line in the band of its bounds. Both break at a point that has no value. */
function line(points) {
  const runs = [[]];
  for (const point of points) point.top === null ? runs.push([]) : runs.at(-1).push(point);
  const path = (run, side) => run.map((point) => `${point.at},${point[side]}`).join(" ");
  const bands = runs.map((run) => svg("polygon", { points: `${path(run, "high")} ${path(run.toReversed(), "low")}` }));
  const lines = runs.map((run) => svg("polyline", { points: path(run, "top") }));
  const alone = runs.filter((run) => run.length === 1).flat();
  return [
    svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, bands, lines),
    (points.length > 30 ? alone : runs.flat()).map(({ at, top }) => svg("circle", { cx: at, cy: top, r: 3 })),
    [...alone, ...points.filter(({ top }) => top === null)].filter(({ bounds }) => bounds).map(whisker),
  ];
}

export function drawBars(container, series) {
  const labels = labelsOf(series);
  const [slot, width] = [100 / labels.length, 65 / labels.length / series.length];
  const across = (x, index) => (labels.indexOf(x) + 0.5) * slot + (index + 0.5 - series.length / 2) * width;
  const bar = (at, top, zero) => svg("rect", { x: at - width / 2, width, y: Math.min(top, zero), height: Math.abs(top - zero), rx: 3 });
  const marks = (points, zero) => points.map((point) => [bar(point.at, point.top ?? zero, zero), point.bounds && whisker(point)]);
  draw(container, series, { across, ticks: labels.map((label, at) => [(at + 0.5) * slot, short(label)]), marks, include: [0] });
}

/** Each `x` is a date or a time in UTC. The ticks are at some of them, at least a sixth of the axis apart. */
export function drawLines(container, series) {
  const instant = (x) => Date.parse(x.length > 10 ? `${x.replace(" ", "T")}Z` : x);
  const [times, ticks] = [labelsOf(series).sort(), []];
  const along = scale(times.map(instant), 0.02);
  const across = (x) => along(instant(x));
  const isOneDay = times.every((x) => x.startsWith(`${times[0].slice(0, 10)} `));
  const label = (x) => (isOneDay ? x.slice(11, 19) : x.slice(0, 16).replace(" 00:00", ""));
  for (const x of times) if (!ticks.length || across(x) - ticks.at(-1)[0] >= 100 / 6) ticks.push([across(x), label(x)]);
  draw(container, series, { across, ticks, marks: line });
}

/** Each `x` is a number of rows. */
export function drawByRows(container, series, chart) {
  const across = scale([0, ...labelsOf(series)], 0);
  const ticks = across.ticks.map((tick) => [across(tick), `${compact(tick)} rows`]);
  draw(container, series, { across, ticks, marks: line, ...chart });
}

/** `events` are {seen, text}, and are marked on the line. */
export function drawAccuracy(container, history, events) {
  const accuracyAt = (seen) => (history.find((point) => point.seen >= seen) ?? history.at(-1)).accuracy;
  const points = history.map(({ seen, accuracy }) => ({ x: seen, y: accuracy, tip: `${percent(accuracy)} at row ${text(seen)}` }));
  points.push(...events.map((event) => ({ x: event.seen, y: accuracyAt(event.seen), tip: event.text })));
  const dot = ({ at, top }) => svg("circle", { class: "event", cx: at, cy: top, r: 4 });
  const marks = (placed) => [line(placed.slice(0, history.length)), placed.slice(history.length).map(dot)];
  drawByRows(container, [{ name: "accuracy", points }], { marks, format: (share) => `${compact(share * 100)}%` });
}
