// The SQL box. The address keeps its query after the #, which a browser sends to no server.

import { showAnswer, showError } from "./answer.js";
import { ask, askForText, repeat } from "./api.js";
import { element, find, message, show } from "./dom.js";

const [form, box, live, answer, save] = ["#query form", "#query textarea", "#query input", "#answer", "#save"].map(find);
let [examples, running, newest] = [[], null, 0];

const inAddress = () => new URLSearchParams(location.hash.slice(1)).get("sql");

/** Asks again too, because an edited pipeline may answer what it refused. */
export function offerExamples(offered) {
  examples = offered;
  if (running === null) followAddress();
  else run(inAddress() ?? examples[0].sql, box.value !== running);
}

export function choose(sql) {
  if (sql !== inAddress()) history.pushState(null, "", `#${new URLSearchParams({ sql })}`);
  run(sql);
}

function followAddress() {
  if (examples.length) run(inAddress() ?? examples[0].sql);
}

function run(sql, isBeingEdited = false) {
  const own = ++newest;
  let isFirst = true;
  if (!isBeingEdited) box.value = sql;
  const chip = (example) => element("button", { ariaPressed: example.sql === sql, onclick: () => choose(example.sql) }, example.title);
  show(find("#examples"), examples.map(chip));
  form.classList.add("busy");
  repeat(async () => {
    if (own !== newest) return false;
    if (!isFirst && !live.checked) return true;
    const started = performance.now();
    const outcome = await ask("query", { sql }).catch((error) => error);
    if (own !== newest) return false;
    form.classList.remove("busy");
    // While the worker is away the last answer stays, and the page says how old it is.
    if (outcome instanceof Error && !outcome.status && !isFirst) return true;
    if (isFirst) answer.querySelector(".rows").scrollTo(0, 0);
    [isFirst, save.hidden] = [false, outcome instanceof Error];
    if (outcome instanceof Error) showError(answer, outcome.message);
    else showAnswer(answer, outcome, performance.now() - started);
    return outcome.status !== 400;
  }, 3000);
  running = sql;
}

save.onclick = async () => {
  const csv = await askForText("query?format=csv", { sql: running }).catch((error) => error);
  show(find("#unsaved"), csv instanceof Error && message(`Not saved: ${csv.message}`, "error"));
  if (csv instanceof Error) return;
  const href = URL.createObjectURL(new Blob([csv], { type: "text/csv" }));
  element("a", { href, download: "answer.csv" }).click();
  URL.revokeObjectURL(href);
};
form.onsubmit = (event) => {
  event.preventDefault();
  choose(box.value);
};
box.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
};
window.onpopstate = followAddress;
