// The parts that classifiers' cards share.

import { drawAccuracy, drawBars } from "./charts.js";
import { div, number, percent, share, show, table, tile, titled } from "./dom.js";

const LEAST_ROWS = 20; // the share that came true among fewer is mostly chance
const SHOWN_THRESHOLDS = [0.01, 0.05, 0.1, 0.2, 0.5, 0.8];

const score = (value) => value?.toPrecision(3) ?? "–";
const lately = (model, key) => ({ note: `${score(model.recent[key])} lately` });

export const scores = (model) => [
  tile("Log loss", score(model.log_loss), { ...lately(model, "log_loss"), warn: model.log_loss > model.constant_log_loss }),
  tile("A constant's log loss", score(model.constant_log_loss), lately(model, "constant_log_loss")),
  tile("ROC AUC", score(model.roc_auc), lately(model, "roc_auc")),
  tile("PR AUC", score(model.pr_auc), lately(model, "pr_auc")),
  tile("Recent accuracy", percent(model.recent_accuracy)),
  tile("Overall accuracy", percent(model.accuracy)),
  tile("Always the commonest class", percent(model.baselines.majority)),
  tile("Kappa", model.kappa?.toFixed(2) ?? "–"),
  model.late_labels && tile("Waiting for a label", number(model.late_labels.waiting_rows)),
];

export function learningCurve(container, ...beside) {
  const [chart, calibration, thresholds] = [div("chart"), div("chart"), div("rows")];
  const [ofClass, byThreshold] = [titled("Calibration", calibration), titled("Precision and recall by threshold", thresholds)];
  container.append(div("beside", titled("Accuracy, tested on each row before it is learned", chart), beside));
  container.append(div("beside", ofClass, byThreshold));

  return (model, events = []) => {
    if (model.history.length) drawAccuracy(chart, model.history, events);
    ofClass.firstChild.textContent = model.positive === null ? "Calibration" : `Calibration of ${model.positive}`;
    const weight = model.calibration.reduce((total, bin) => total + bin.rows, 0);
    const bins = model.calibration.filter((bin) => bin.rows >= Math.min(LEAST_ROWS, weight / 1000));
    const bars = (name, key) => ({ name, points: bins.map((bin) => ({ x: `to ${bin.to}`, y: bin[key] })) });
    if (bins.length) drawBars(calibration, [bars("predicted", "predicted"), bars("came true", "actual")]);
    const shown = model.thresholds.filter(({ threshold }) => [...SHOWN_THRESHOLDS, model.threshold].includes(threshold));
    const rows = shown.map((each) => [String(each.threshold), ...[each.flagged, each.precision, each.recall].map(share)]);
    byThreshold.hidden = !rows.length;
    show(thresholds, table(["threshold", "flagged", "precision", "recall"], rows));
  };
}
