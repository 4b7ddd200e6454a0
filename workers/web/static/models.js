// A card for each model. Its kind's card.js is served beside this file. It exports `summary(model)`, which gives
// any of {tiles, headings, rows}, and may export `figures(container)`, which gives a function that draws a model there.

import { ask, repeat } from "./api.js";
import { div, element, find, message, number, quiet, show, table, tile } from "./dom.js";

const MOST_ROWS = 20;

export function showModels(models) {
  find("#models").replaceChildren();
  models.forEach(watchModel);
}

async function watchModel({ name, kind, features, label, target }) {
  const [messages, tiles, figures, rows] = ["", "tiles", "", "rows"].map((part) => div(part));
  const about = `${kind} · ${label || target ? `predicts ${label ?? target} from` : "of"} ${features.slice(0, 8).join(", ")}${features.length > 8 ? ", …" : ""}`;
  const title = div("title", element("h2", {}, name), quiet(about));
  figures.hidden = true;
  find("#models").append(div("card model", title, messages, tiles, figures, rows));
  const card = await import(`./${target ? "regressor" : kind}.card.js`);
  const draw = card.figures?.(figures);

  repeat(async () => {
    if (!title.isConnected) return false;
    const model = await ask(`models/${encodeURIComponent(name)}`).catch((error) => error);
    // A model that is not found has left the pipeline, and its card is about to.
    if (model instanceof Error) return void (model.status && model.status !== 404 && show(messages, message(model.message, "error")));
    const summary = model.seen ? card.summary(model) : {};
    const pinned = model.serve ? [`${model.serve} is served. These are the scores of the model that is learning.`] : [];
    show(messages, [...pinned, ...model.warnings].map((text) => message(text)));
    show(tiles, tile("Rows learned", number(model.seen)), summary.tiles ?? []);
    show(rows, summary.rows && table(summary.headings, summary.rows.slice(0, MOST_ROWS)));
    figures.hidden = !model.seen;
    if (model.seen) draw?.(model);
  });
}
