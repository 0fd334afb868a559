// Catching up: a span of time for the board, and what the clones did and cost in it.

/** @type {[string, string][]} */
const SPANS = [
  ["", "Any time"],
  ["12h", "Last 12 hours"],
  ["24h", "Last 24 hours"],
  ["7d", "Last 7 days"],
];

/** A model may have chosen a span that is not offered. @param {string} since @param {(since: string) => void} choose */
function spanPicker(since, choose) {
  /** @type {[string, string][]} */
  const other = SPANS.some(([value]) => value === since) ? [] : [[since, `Since ${since}`]];
  return picker("Since", [...SPANS, ...other], since, choose);
}

/** @param {Listing} listing */
function totalsCard({ since, totals, archived }) {
  if (!since || !totals) {
    return null;
  }
  const { clones, input_tokens, output_tokens, cost_usd: cost } = totals;
  const tokens = (input_tokens + output_tokens).toLocaleString("en", { notation: "compact" });
  const figures = [
    [String(clones), clones === 1 ? "clone" : "clones"],
    [tokens, "tokens"],
    cost === null ? ["–", "no cost reported"] : [`$${cost.toFixed(2)}`, "reported"],
  ].map(([number, noun]) => h("span.grow", {}, h("strong", {}, number), h("span.soft", {}, noun)));
  const start = new Date(since).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  return h(
    ".card.totals",
    {},
    h(".spread", {}, figures),
    facts(`Since ${start}`, Boolean(archived) && `${archived} of them archived`),
  );
}
