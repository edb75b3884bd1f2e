// Showing a reply: its best classes as bars, its text, or why there is none.
"use strict";

const MOST_BARS = 5;
const LONGEST_RAW_REPLY = 100_000;

const isNumbers = (value) => Array.isArray(value) && value.every((x) => typeof x === "number");
const isNamed = (value) => value?.constructor === Object && typeof value.b64 !== "string";

/** The first row of each output, by name. A lone output comes without one. */
function firstRow(reply) {
  if (reply.results) {
    const [row] = reply.results;
    if (!Array.isArray(row)) return { "": row };
    return { classes: row.map(([label]) => label), scores: row.map(([, score]) => score) };
  }
  if (reply.predictions) {
    const [row] = reply.predictions;
    return isNamed(row) ? row : { "": row };
  }
  const columns = Object.entries(isNamed(reply.outputs) ? reply.outputs : { "": reply.outputs });
  return Object.fromEntries(columns.map(([name, rows]) => [name, rows?.[0]]));
}

/** A list of bars for each output that is a vector of numbers. */
function charts(row) {
  if (isNumbers(row.scores) && row.classes?.length === row.scores.length) {
    return [bars(row.scores, (i) => row.classes[i]?.b64 ?? String(row.classes[i]), true)];
  }
  return Object.entries(row)
    .filter(([, values]) => isNumbers(values) && values.length > 1)
    .flatMap(([name, values]) => {
      const addsUp = Math.abs(values.reduce((sum, x) => sum + x) - 1) < 0.01;
      return [element("h3", { hidden: !name }, name), bars(values, (i) => `Index ${i}`, addsUp)];
    });
}

function bars(scores, labelOf, mayBeChances) {
  const areChances = mayBeChances && scores.every((score) => score >= 0 && score <= 1);
  const best = [...scores.keys()].sort((a, b) => scores[b] - scores[a]).slice(0, MOST_BARS);
  const full = areChances ? 1 : Math.max(...best.map((index) => scores[index]), Number.MIN_VALUE);
  const items = best.map((index) => {
    const score = scores[index];
    const shown = areChances ? `${(score * 100).toFixed(1)}%` : rounded(score, 4);
    const fill = element("i");
    fill.style.width = `${Math.max(score / full, 0) * 100}%`;
    return element(
      "li",
      {},
      element("span", { className: "label" }, labelOf(index)),
      element("span", { className: "score" }, shown),
      element("span", { className: "track" }, fill),
    );
  });
  return element("ol", { className: "bars" }, ...items);
}

function showAnswer(text, ms) {
  const reply = parseJson(text) ?? {};
  const shown = charts(firstRow(reply));
  const rows = (reply.predictions ?? reply.results)?.length;
  if (shown.length && rows > 1) {
    shown.push(element("p", { className: "quiet" }, `The first of ${rows} rows.`));
  }
  fillAnswer(`200 in ${duration(ms)}`, shown, text);
}

function showFailure(error) {
  const refused = error instanceof Refusal;
  const message = refused ? error.message : `No reply came: ${error.message}`;
  const shown = [element("p", { className: "error" }, message)];
  fillAnswer(refused ? `Status ${error.status}` : "", shown, refused ? error.text : "");
}

function clearAnswer() {
  fillAnswer("", [element("p", { className: "empty" }, "The answer will appear here.")], "");
}

function fillAnswer(outcome, shown, raw) {
  const more = raw.length - LONGEST_RAW_REPLY;
  byId("answer").ariaBusy = false;
  byId("outcome").textContent = outcome;
  byId("result").replaceChildren(...shown);
  byId("raw").textContent =
    raw.slice(0, LONGEST_RAW_REPLY) + (more > 0 ? `\n… and ${more} more characters` : "");
  Object.assign(byId("raw-reply"), { hidden: !raw, open: !shown.length });
}
