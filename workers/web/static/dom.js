// Values from the stream reach the page only through `append`, which makes text nodes and never markup.

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

export const div = (className, ...children) => element("div", { className }, ...children);
export const quiet = (text) => element("span", { className: "quiet" }, text);
export const titled = (title, content) => div("", element("h3", {}, title), content);
export const message = (text, kind = "") => div(`message ${kind}`, text);

export const tile = (label, value, { note, warn } = {}) =>
  div(warn ? "tile warn" : "tile", div("label", label), div("value", value), note && quiet(note));

/** A cell is a node or text, or `{content, className}`. Headings align as the first row's cells do. */
export function table(headings, rows) {
  const cell = (value) => element("td", { className: value?.className ?? "" }, value?.content ?? value);
  const aligned = (column) => (rows.some((row) => row[column]?.className?.includes("number")) ? "number" : "");
  return element(
    "table",
    {},
    element("thead", {}, element("tr", {}, headings.map((text, column) => element("th", { className: aligned(column) }, text)))),
    element("tbody", {}, rows.map((row) => element("tr", {}, row.map(cell)))),
  );
}

/** Leaves what has not changed alone, so that a selection or an open menu outlives a refresh. */
export function show(container, ...nodes) {
  const fresh = element("div", {}, ...nodes);
  const old = [...container.childNodes];
  if (old.length !== fresh.childNodes.length || old.some((node, at) => !node.isEqualNode(fresh.childNodes[at]))) {
    container.replaceChildren(...fresh.childNodes);
  }
}

export const isNumber = (value) => typeof value === "number" || typeof value === "bigint";
export const time = (iso) => iso.replace("T", " ").replace(/(Z|\+00:00)$/, "");
export const percent = (share, digits = 1) => (share == null ? "–" : `${(share * 100).toFixed(digits)}%`);
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const numeric = (value, warn) => ({ content: number(value), className: warn ? "number warn" : "number" });
export const share = (value) => ({ content: percent(value), className: "number" });

export function number(value) {
  const digits = value > -1 && value < 1 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 2 };
  return value?.toLocaleString("en-US", digits) ?? "–";
}

export const text = (value) => (isNumber(value) ? number(value) : String(value ?? "NULL"));

export function range([low, high]) {
  if (low === null) return high === null ? "no bounds known" : `at most ${text(high)}`;
  return high === null ? `at least ${text(low)}` : `${text(low)} to ${text(high)}`;
}

export function duration(seconds) {
  if (seconds < 90) return `${seconds.toFixed(1)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${number(Math.round(seconds / 3600))} h`;
}
