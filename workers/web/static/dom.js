// Values from the stream reach the page only through `append`, which makes text nodes and never markup.

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

export const find = (selector) => document.querySelector(selector);
export const div = (className, ...children) => element("div", { className }, ...children);
export const quiet = (text) => element("span", { className: "quiet" }, text);
export const titled = (title, content) => div("", element("h3", {}, title), content);
export const message = (text, kind = "") => div(`message ${kind}`, text);

export const tile = (label, value, { note, warn } = {}) =>
  div(warn ? "tile warn" : "tile", div("label", label), div("value", value), note && quiet(note));

/** A cell is a node or text, or `{content, className}`. Headings align as their cells do, and label them on a narrow screen. */
export function table(headings, rows) {
  const cell = (value, column) => {
    const node = element("td", { className: value?.className ?? "" }, value?.content ?? value);
    node.dataset.heading = headings[column];
    return node;
  };
  const aligned = (column) => (rows.some((row) => row[column]?.className?.includes("number")) ? "number" : "");
  return element(
    "table",
    {},
    element("thead", {}, element("tr", {}, headings.map((text, column) => element("th", { className: aligned(column) }, text)))),
    element("tbody", {}, rows.map((row) => element("tr", {}, row.map(cell)))),
  );
}

/** Changes only what differs, so that scrolling, focus, a selection or an open menu outlives a refresh. */
export const show = (container, ...nodes) => update(container, element("div", {}, ...nodes));

function update(container, fresh) {
  const [olds, wanted] = [container, fresh].map((parent) => [...parent.childNodes]);
  olds.slice(wanted.length).forEach((old) => old.remove());
  wanted.forEach((node, at) => {
    const old = olds[at];
    if (!old) container.append(node);
    else if (old.nodeName !== node.nodeName || (old instanceof Text && old.data !== node.data)) old.replaceWith(node);
    else if (old instanceof Element) update(withSettingsOf(node, old), node);
  });
}

function withSettingsOf(node, old) {
  for (const name of new Set([...old.getAttributeNames(), ...node.getAttributeNames()])) {
    const value = node.getAttribute(name);
    if (value === old.getAttribute(name)) continue;
    if (name === "style") old.style.cssText = value; // the page's security policy refuses the attribute
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  return Object.assign(old, { onclick: node.onclick });
}

export const isNumber = (value) => typeof value === "number" || typeof value === "bigint";
export const time = (iso) => iso.replace("T", " ").replace(/(Z|\+00:00)$/, "");
export const clock = (date) => `${date.toISOString().slice(11, 19)} UTC`;
export const percent = (share, digits = 1) => (share == null ? "–" : `${(share * 100).toFixed(digits)}%`);
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const numeric = (value, warn) => ({ content: number(value), className: warn ? "number warn" : "number" });
export const share = (value) => ({ content: percent(value), className: "number" });

export function number(value) {
  const digits = value > -1 && value < 1 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 2 };
  return value?.toLocaleString("en-US", digits) ?? "–";
}

/** The fewest significant digits, from 6, that tell these values apart. Beyond 15 there is only rounding. */
export function digitsFor(values) {
  const numbers = values.filter((value) => typeof value === "number");
  const distinct = (digits) => new Set(numbers.map((value) => value.toPrecision(digits))).size;
  const all = distinct(15);
  return [6, 7, 8, 9, 10, 11, 12, 13, 14].find((digits) => distinct(digits) === all) ?? 15;
}

/** A function that writes any of these values so that it differs from the others. It never rounds whole digits or cents. */
export function numbersApart(values) {
  const maximumSignificantDigits = digitsFor(values);
  return new Intl.NumberFormat("en-US", { maximumSignificantDigits, maximumFractionDigits: 2, roundingPriority: "morePrecision" }).format;
}

export const text = (value, written = number) => (isNumber(value) ? written(value) : String(value ?? "NULL"));

export function range(bounds, written) {
  const [low, high] = bounds.map((side) => side !== null && text(side, written));
  if (low === false) return high === false ? "no bounds known" : `at most ${high}`;
  return high === false ? `at least ${low}` : `${low} to ${high}`;
}

export function duration(seconds) {
  if (seconds < 90) return `${seconds.toFixed(1)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${number(Math.round(seconds / 3600))} h`;
}
