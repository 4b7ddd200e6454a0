// A decision tree as nested lists, which page.css joins with lines.

import { COLOURS } from "./charts.js";
import { div, element, number, percent, plural, quiet } from "./dom.js";

export function treeOf(root, classes) {
  const order = classes.map(String).sort().reverse();

  function branch(node) {
    const when = div("when", node.when ?? "all rows");
    if (node.children) {
      return element("li", {}, div("node", when), element("ul", {}, node.children.map(branch)));
    }
    const verdict = node.rows ? [element("b", {}, String(node.majority)), ` ${percent(node.share, 0)}`] : "no rows";
    const more = node.hidden_nodes ? `, +${number(node.hidden_nodes)} nodes` : "";
    const leaf = div("node leaf", when, div("", verdict), quiet(plural(node.rows, "row") + more));
    leaf.style.setProperty("--class", COLOURS[order.indexOf(String(node.majority)) % COLOURS.length] ?? "#6b7a8f");
    return element("li", {}, leaf);
  }

  return element("ul", {}, branch(root));
}
