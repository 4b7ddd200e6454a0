// Calls the worker that served the page.

const TOKEN = "sketchwood-token";

export const keepToken = (token) => sessionStorage.setItem(TOKEN, token);
export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));

/** Throws an Error that has the worker's message and the HTTP `status`. A frozen worker never answers, hence `patienceMs`. */
export async function askForText(path, body, patienceMs = 120_000) {
  const headers = hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {};
  const request = body ? { method: "POST", body: JSON.stringify(body) } : {};
  let response, text;
  try {
    response = await fetch(path, { ...request, headers, signal: AbortSignal.timeout(patienceMs) });
    text = await response.text();
    if (response.ok) return text;
    text = JSON.parse(text).error;
  } catch (error) {
    throw new Error(error.name === "TimeoutError" ? "The worker that serves this page is not answering." : "Cannot reach the worker.");
  }
  throw Object.assign(new Error(text), { status: response.status });
}

export const ask = async (...request) => JSON.parse(await askForText(...request), keepLongIntegers);

/** A 64-bit id would lose its last digits as a JavaScript number. */
function keepLongIntegers(_, value, context) {
  const isLong = typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source);
  return isLong ? BigInt(context.source) : value;
}

/** Runs `step` until it returns false: not in a hidden tab, and for at most a tenth of the time. */
export async function repeat(step, everyMs = 2000) {
  for (let first = true, lastTookMs = 0; ; first = false) {
    const started = performance.now();
    if ((first || !document.hidden) && (await step()) === false) return;
    const tookMs = performance.now() - started;
    // One slow step, such as one that met a frozen worker, does not tell its cost.
    await pause(Math.max(everyMs, Math.min(60_000, 9 * Math.min(tookMs, lastTookMs))));
    lastTookMs = tookMs;
  }
}
