import { div, number, show, tile, titled } from "./dom.js";
import * as tree from "./trees.card.js";

export const summary = tree.summary;

export function figures(container) {
  const [drawTree, members] = [tree.figures(container), div("tiles")];
  container.append(titled("Members' weights in the busiest partition", members));

  return (model) => {
    drawTree(model);
    const seen = model.partitions.map((each) => each.seen);
    const busiest = model.trees[seen.indexOf(Math.max(...seen))]?.members ?? [];
    show(members, busiest.map(({ member, weight }) => tile(member, number(Math.round(weight * 100) / 100 || 0))));
  };
}
