import { drawByRows } from "./charts.js";
import { div, number, numeric, percent, tile, titled } from "./dom.js";

const GUESSERS = { model: "the model", mean: "the mean", last_value: "the last value" };

const of = (scores, guesser) => scores.baselines[guesser] ?? scores;
const shown = (value) => (value === null ? "–" : number(value));

export const summary = (model) => ({
  tiles: [
    tile("MAE", shown(model.mae), { note: `${shown(model.recent.mae)} lately`, warn: model.mae > model.baselines.mean.mae }),
    tile("RMSE", shown(model.rmse), { note: `${shown(model.recent.rmse)} lately` }),
    tile(`Within the ${number(100 * model.coverage)}% interval`, percent(model.covered), { note: `${percent(model.recent.covered)} lately` }),
    tile("Its mean width", shown(model.width), { note: `${shown(model.recent.width)} lately` }),
    model.late_labels && tile("Waiting for a target", number(model.late_labels.waiting_rows)),
  ],
  headings: ["predicted by", "MAE", "RMSE", "MAE lately", "RMSE lately"],
  rows:
    model.mae !== null &&
    Object.entries(GUESSERS).map(([guesser, name]) => [
      name,
      ...[model, model.recent].flatMap((scores) => [numeric(of(scores, guesser).mae), numeric(of(scores, guesser).rmse)]),
    ]),
});

export function figures(container) {
  const chart = div("chart");
  container.append(titled("MAE, tested on each row before it is learned", chart));
  return ({ history }) => {
    const line = ([guesser, name]) => ({ name, points: history.map((point) => ({ x: point.seen, y: of(point, guesser).mae })) });
    if (history.length) drawByRows(chart, Object.entries(GUESSERS).map(line));
  };
}
