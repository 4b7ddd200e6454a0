import { colour } from "./charts.js";
import { learningCurve, scores } from "./classifier.js";
import { div, element, number, percent, plural, quiet, share, show, titled } from "./dom.js";
import { driftList, driftMarks } from "./drift.js";

export const summary = (model) => ({
  tiles: scores(model),
  headings: ["feature", "importance"],
  rows: model.importance.map((each) => [each.feature, share(each.share)]),
});

export function figures(container) {
  const [events, tree, choice] = [element("ul", { className: "events" }), div("tree"), element("select", { ariaLabel: "Partition" })];
  const drift = titled("Drift events", events);
  const drawCurve = learningCurve(container, drift);
  container.append(titled(["The tree of", choice], tree));

  return (model) => {
    drift.hidden = model.kind === "vfdt";
    drawCurve(model, driftMarks(model.drift_events));
    show(events, driftList(model.drift_events));
    show(choice, model.partitions.map(({ partition }) => element("option", {}, `partition ${partition}`)));
    choice.onchange = () => show(tree, treeOf(model.trees[choice.selectedIndex].root, model.classes.map((each) => each.class)));
    choice.onchange();
  };
}

/** Nested lists, which page.css joins with lines. */
function treeOf(root, classes) {
  const order = classes.map(String).sort().reverse();

  function branch(node) {
    const when = div("when", node.when ?? "all rows");
    if (node.children) {
      return element("li", {}, div("node", when), element("ul", {}, node.children.map(branch)));
    }
    const verdict = node.rows ? [element("b", {}, String(node.majority)), ` ${percent(node.share, 0)}`] : "no rows";
    const more = node.hidden_nodes ? `, +${number(node.hidden_nodes)} nodes` : "";
    const leaf = div("node leaf", when, div("", verdict), quiet(plural(node.rows, "row") + more));
    leaf.style.setProperty("--class", colour(order.indexOf(String(node.majority))));
    return element("li", {}, leaf);
  }

  return element("ul", {}, branch(root));
}
