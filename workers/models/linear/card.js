import { scores } from "./classifier.js";
import { numeric, share } from "./dom.js";

export { learningCurve as figures } from "./classifier.js";
export const summary = (model) => ({
  tiles: scores(model),
  headings: ["class", "rows", "precision", "recall"],
  rows: model.classes.map((own) => [String(own.class), numeric(own.rows), share(own.precision), share(own.recall)]),
});
