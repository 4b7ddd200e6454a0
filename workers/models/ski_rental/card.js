import { number, numeric, tile } from "./dom.js";

export const summary = (model) => ({
  tiles: [tile("Cost", number(model.cost)), tile("Best in hindsight", number(model.best_cost)), tile("Ratio", number(model.ratio))],
  headings: ["key", "bought", "cost", "best in hindsight"],
  rows: model.busiest.map((own) => [String(own.key ?? "all"), own.owned ? "yes" : "no", numeric(own.cost), numeric(own.best_cost)]),
});
