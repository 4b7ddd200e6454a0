// A card for each model.

import { ask, repeat } from "./api.js";
import { drawAccuracy } from "./charts.js";
import { div, element, message, number, numeric, percent, plural, quiet, show, table, tile } from "./dom.js";
import { treeOf } from "./tree.js";

const MOST_ROWS = 20;
const maybe = (value) => (value == null ? "–" : number(value));

// What the kinds with no tree show: more tiles, and a table.
const OTHER_KINDS = {
  linear: (m) => ({
    headings: ["class", "rows", "precision", "recall"],
    rows: m.classes.map((c) => [String(c.class), numeric(c.rows), share(c.precision), share(c.recall)]),
  }),
  kmeans: (m) => ({
    tiles: [tile("Centres", number(m.centers.length))],
    headings: ["centre", "rows", ...m.features],
    rows: m.centers.map((centre, at) => [String(at), ...[m.sizes[at], ...centre].map((value) => numeric(value))]),
  }),
  pca: (m) => ({
    headings: ["component", "explains at least", ...m.features],
    rows: m.components.map((own, at) => [String(at), share(m.explained[at]), ...own.map((value) => numeric(value))]),
  }),
  ski_rental: (m) => ({
    tiles: [tile("Cost", number(m.cost)), tile("Best in hindsight", number(m.best_cost)), tile("Ratio", number(m.ratio))],
    headings: ["key", "bought", "cost", "best in hindsight"],
    rows: m.busiest.map((own) => [String(own.key ?? "all"), own.owned ? "yes" : "no", numeric(own.cost), numeric(own.best_cost)]),
  }),
  portfolio: (m) => ({
    tiles: [tile("Wealth", maybe(m.wealth)), tile("Best in hindsight", maybe(m.best_wealth))],
    headings: ["key", ...m.assets],
    rows: m.portfolios.map((own) => [String(own.key ?? "all"), ...own.weights.map(share)]),
  }),
};

const share = (value) => ({ content: percent(value), className: "number" });

export function watchModel({ name, kind, features, label }) {
  const [messages, tiles, chart, tree, rows] = ["", "tiles", "chart", "tree", "rows"].map((part) => div(part));
  const events = element("ul", { className: "events" });
  const choice = element("select", { ariaLabel: "Partition", onchange: () => showTree() });
  const [drift, forest] = [titled("Drift events", events), titled(["The tree of", choice], tree)];
  const learning = div("beside", titled("Accuracy, tested on each row before it is learned", chart), drift);
  const about = `${kind} · ${label ? `predicts ${label} from` : "of"} ${features.slice(0, 8).join(", ")}${features.length > 8 ? ", …" : ""}`;
  const title = div("title", element("h2", {}, name), quiet(about));
  learning.hidden = forest.hidden = true;
  document.querySelector("#models").append(div("card model", title, messages, tiles, learning, forest, rows));
  let model;

  function showTree() {
    show(tree, treeOf(model.trees[Math.max(0, choice.selectedIndex)].root, model.classes.map((each) => each.class)));
  }

  function showModel() {
    show(messages, model.warnings.map((text) => message(text)));
    const other = (model.seen && OTHER_KINDS[kind]?.(model)) || {};
    show(tiles, tile("Rows learned", number(model.seen)), scores(model), other.tiles ?? []);
    show(rows, other.rows && table(other.headings, other.rows.slice(0, MOST_ROWS)));
    learning.hidden = !model.history?.length;
    drift.hidden = kind !== "cvfdt";
    forest.hidden = !(model.seen && model.trees);
    if (!learning.hidden) {
      const told = model.drift_events.map((event) => ({ ...event, text: sentence(event) }));
      drawAccuracy(chart, model.history, told);
      const item = (event) => element("li", {}, event.text, quiet(particulars(event)));
      show(events, told.length ? told.reverse().map(item) : quiet("None so far."));
    }
    if (!forest.hidden) {
      if (choice.length !== model.partitions.length) {
        choice.replaceChildren(...model.partitions.map(({ partition }) => element("option", {}, `partition ${partition}`)));
      }
      showTree();
    }
  }

  repeat(async () => {
    try {
      model = await ask(`models/${encodeURIComponent(name)}`);
    } catch (error) {
      if (error.status) show(messages, message(error.message, "error"));
      return;
    }
    showModel();
  });
}

const titled = (title, content) => div("", element("h3", {}, title), content);

function scores(model) {
  if (!model.baselines) return [];
  return [
    tile("Recent accuracy", percent(model.recent_accuracy)),
    tile("Overall accuracy", percent(model.accuracy)),
    tile("Always the commonest class", percent(model.baselines.majority)),
    tile("Kappa", model.kappa?.toFixed(2) ?? "–"),
    model.late_labels && tile("Waiting for a label", number(model.late_labels.waiting_rows)),
  ];
}

function sentence({ event, from, to, path }) {
  if (event === "window") return `Errors rose, so the window shrank from ${plural(from, "row")} to ${number(to)}`;
  const where = path.length ? `Where ${path.join(" and ")}` : "At the root";
  return `${where}: ${to.test ?? "a leaf"} replaced ${from.test ?? "a leaf"}`;
}

function particulars({ event, from, to, partition, row }) {
  const gain = event === "window" ? "" : ` · accuracy there ${percent(from.accuracy, 0)} to ${percent(to.accuracy, 0)}`;
  return `partition ${partition}, at its row ${number(row)}${gain}`;
}
