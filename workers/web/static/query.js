// The SQL box.

import { showAnswer, showError } from "./answer.js";
import { ask, repeat } from "./api.js";
import { element } from "./dom.js";

export function startQueries(examples) {
  const form = document.querySelector("#query form");
  const [box, live] = [form.querySelector("textarea"), form.querySelector("input")];
  const answer = document.querySelector("#answer");
  let newest = 0;

  const chips = examples.map(({ title, sql }) => element("button", { onclick: () => run((box.value = sql)) }, title));
  document.querySelector("#examples").replaceChildren(...chips);

  function run(sql) {
    const own = ++newest;
    let isFirst = true;
    chips.forEach((chip, at) => (chip.ariaPressed = examples[at].sql === sql));
    form.classList.add("busy");
    repeat(async () => {
      if (own !== newest) return false;
      if (!isFirst && !live.checked) return true;
      isFirst = false;
      const started = performance.now();
      const outcome = await ask("query", { sql }).catch((error) => error);
      if (own !== newest) return false;
      form.classList.remove("busy");
      if (outcome instanceof Error) showError(answer, outcome.message);
      else showAnswer(answer, outcome, performance.now() - started);
      return outcome.status !== 400;
    }, 3000);
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    run(box.value);
  };
  box.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  };
  chips[0].click();
}
