// Calls the worker that served the page.

const TOKEN = "sketchwood-token";

export const keepToken = (token) => sessionStorage.setItem(TOKEN, token);
export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/** Throws an Error that has the worker's message and the HTTP `status`. */
export async function ask(path, body) {
  const headers = hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {};
  const request = body ? { method: "POST", body: JSON.stringify(body) } : {};
  let response, answer;
  try {
    response = await fetch(path, { ...request, headers });
    answer = JSON.parse(await response.text(), keepLongIntegers);
  } catch {
    throw new Error("Cannot reach the worker.");
  }
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}

/** A 64-bit id would lose its last digits as a JavaScript number. */
function keepLongIntegers(_, value, context) {
  const isLong = typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source);
  return isLong ? BigInt(context.source) : value;
}

/** Runs `step` until it returns false: not in a hidden tab, and for at most a tenth of the time. */
export async function repeat(step, everyMs = 2000) {
  for (let first = true; ; first = false) {
    const started = performance.now();
    if ((first || !document.hidden) && (await step()) === false) return;
    const pause = first ? everyMs : Math.max(everyMs, Math.min(60_000, 9 * (performance.now() - started)));
    await new Promise((resume) => setTimeout(resume, pause));
  }
}
