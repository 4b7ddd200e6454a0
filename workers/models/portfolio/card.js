import { number, share, tile } from "./dom.js";

export const summary = (model) => ({
  tiles: [tile("Wealth", number(model.wealth)), tile("Best in hindsight", number(model.best_wealth))],
  headings: ["key", ...model.assets],
  rows: model.portfolios.map((own) => [String(own.key ?? "all"), ...own.weights.map(share)]),
});
