import { numeric, share } from "./dom.js";

export const summary = (model) => ({
  headings: ["component", "explains at least", ...model.features],
  rows: model.components.map((own, at) => [String(at), share(model.explained[at]), ...own.map((value) => numeric(value))]),
});
