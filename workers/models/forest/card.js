import { div, element, show, titled } from "./dom.js";
import * as tree from "./trees.card.js";

export const summary = tree.summary;

export function figures(container) {
  const [drawTree, members] = [tree.figures(container), div("")];
  container.append(titled("Members' weights in the busiest partition", members));

  return (model) => {
    drawTree(model);
    const seen = model.partitions.map((each) => each.seen);
    const busiest = model.trees[seen.indexOf(Math.max(...seen))]?.members ?? [];
    show(members, element("ul", {}, busiest.map(({ member, weight }) => element("li", {}, `${member}: ${weight.toFixed(2)}`))));
  };
}
