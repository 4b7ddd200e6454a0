import { number, numeric, tile } from "./dom.js";

export const summary = (model) => ({
  tiles: [tile("Centres", number(model.centers.length))],
  headings: ["centre", "rows", ...model.features],
  rows: model.centers.map((centre, at) => [String(at), ...[model.sizes[at], ...centre].map((value) => numeric(value))]),
});
