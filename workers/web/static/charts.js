// The only file that calls Plotly. A series is {name, points: [{x, y, bounds}]}.

import { isNumber, number } from "./dom.js";

export const COLOURS = ["#1f8a63", "#3f6fd1", "#d9822b", "#9a55c4", "#cf4a62", "#1b9aaa", "#8a8f2a", "#6b7a8f"];
const LONGEST_LABEL = 22;

/** Plotly reads a little HTML in every label, links among it. */
const plain = (text) => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const short = (text) => plain(text.length > LONGEST_LABEL ? `${text.slice(0, LONGEST_LABEL)}…` : text);
const colour = (index) => COLOURS[index % COLOURS.length];
const height = ({ y }) => (isNumber(y) ? Number(y) : null);
const edge = (point, side) => Number(point.bounds?.[side] ?? height(point) ?? NaN);

export const range = ([low, high]) =>
  low == null ? `at most ${number(high)}` : high == null ? `at least ${number(low)}` : `${number(low)} to ${number(high)}`;

function trace({ name, points }, x) {
  const said = (point) => `${name}: ${isNumber(point.y) ? number(point.y) : "NULL"}${point.bounds ? ` (${range(point.bounds)})` : ""}`;
  const hovertext = points.map((point) => `${plain(point.x)}<br>${plain(said(point))}`);
  return { name: short(name), x, y: points.map(height), hovertext, hoverinfo: "text" };
}

function draw(container, traces, { xaxis, yaxis, ...layout }) {
  const axis = { automargin: true, fixedrange: true, zeroline: false, gridcolor: "#edf1ef", linecolor: "#cfd9d4" };
  const defaults = {
    font: { family: getComputedStyle(document.body).fontFamily, size: 11.5, color: "#5f6f69" },
    margin: { l: 8, r: 16, t: 8, b: 8 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    hoverlabel: { bgcolor: "#12211c", bordercolor: "#12211c", font: { color: "#fff" } },
    uirevision: true,
    xaxis: { ...axis, showgrid: false, ...xaxis },
    yaxis: { ...axis, showline: false, ticklabelstandoff: 6, ...yaxis },
  };
  Plotly.react(container, traces, { ...defaults, ...layout }, { displayModeBar: false, responsive: true });
}

export function drawBars(container, series) {
  const labels = [...new Set(series.flatMap(({ points }) => points.map(({ x }) => x)))];
  const traces = series.map((one, index) => ({
    ...trace(one, one.points.map(({ x }) => labels.indexOf(x))),
    type: "bar",
    marker: { color: colour(index), opacity: 0.85, cornerradius: 3 },
    error_y: {
      visible: one.points.some(({ bounds }) => bounds),
      array: one.points.map((point) => edge(point, 1) - height(point)),
      arrayminus: one.points.map((point) => height(point) - edge(point, 0)),
      color: "#17231f",
      thickness: 1.2,
      width: 5,
    },
  }));
  const xaxis = { type: "linear", tickvals: labels.map((_, index) => index), ticktext: labels.map(short) };
  draw(container, traces, { xaxis, bargap: 0.35, showlegend: series.length > 1 });
}

export function drawLines(container, series) {
  const traces = series.flatMap((one, index) => {
    const x = one.points.map((point) => point.x);
    const band = { x, mode: "lines", line: { width: 0 }, hoverinfo: "skip", showlegend: false, legendgroup: index };
    return [
      { ...band, y: one.points.map((point) => edge(point, 0)) },
      { ...band, y: one.points.map((point) => edge(point, 1)), fill: "tonexty", fillcolor: `${colour(index)}33` },
      {
        ...trace(one, x),
        mode: x.length > 30 ? "lines" : "lines+markers",
        line: { color: colour(index), width: 2 },
        legendgroup: index,
      },
    ];
  });
  draw(container, traces, { xaxis: { type: "date" }, showlegend: series.length > 1 });
}

/** `events` are {seen, text}, and are marked on the line. */
export function drawAccuracy(container, history, events) {
  const at = (seen) => (history.find((point) => point.seen >= seen) ?? history.at(-1)).accuracy;
  const line = {
    name: "accuracy",
    x: history.map(({ seen }) => seen),
    y: history.map(({ accuracy }) => accuracy),
    mode: "lines",
    line: { color: COLOURS[0], width: 2 },
    hovertemplate: "%{y:.1%} at row %{x:,}<extra></extra>",
  };
  const marks = {
    name: "drift event",
    x: events.map(({ seen }) => seen),
    y: events.map(({ seen }) => at(seen)),
    mode: "markers",
    marker: { color: "#e5a13a", size: 8, line: { color: "#fff", width: 1 } },
    hovertext: events.map(({ text }) => plain(text)),
    hoverinfo: "text",
  };
  draw(container, [line, marks], { xaxis: { ticksuffix: " rows", nticks: 6 }, yaxis: { tickformat: ".0%" }, showlegend: false });
}
