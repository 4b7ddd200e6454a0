// The parts that classifiers' cards share.

import { drawAccuracy } from "./charts.js";
import { div, number, percent, tile, titled } from "./dom.js";

export const scores = (model) => [
  tile("Recent accuracy", percent(model.recent_accuracy)),
  tile("Overall accuracy", percent(model.accuracy)),
  tile("Always the commonest class", percent(model.baselines.majority)),
  tile("Kappa", model.kappa?.toFixed(2) ?? "–"),
  model.late_labels && tile("Waiting for a label", number(model.late_labels.waiting_rows)),
];

export function learningCurve(container, ...beside) {
  const chart = div("chart");
  container.append(div("beside", titled("Accuracy, tested on each row before it is learned", chart), beside));
  return (model, events = []) => drawAccuracy(chart, model.history, events);
}
