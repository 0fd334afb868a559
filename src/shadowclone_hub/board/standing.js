// How a clone's work stands: its check, CI, pull request, merge and preview, and the next step.

const PULL_REQUEST = /^https:\/\/[\w.-]+\/[\w.-]+\/[\w.-]+\/pull\/(\d+)$/;
// The actions that have a button beside these facts. The menu has all.
const NEXT_STEPS = ["merge", "upload", "window", "stop"];

/** @type {Map<string, [string, string, IconName]>} */
const CI_STATES = new Map([
  ["passed", ["CI passed", "good", "passed"]],
  ["failed", ["CI failed", "bad", "failed"]],
  ["pending", ["CI is running", "warn", "clock"]],
  ["none", ["No CI has run on it", "quiet", "clock"]],
  ["unknown", ["CI has not been read", "quiet", "asking"]],
]);
/** @type {Map<string, [string, string, IconName]>} */
const MERGE_STATES = new Map([
  ["under_way", ["Merging into", "busy", "working"]],
  ["queued", ["In the merge queue of", "warn", "clock"]],
  ["merged", ["Merged into", "busy", "merge"]],
]);
/** @type {Map<string, [string, string, IconName]>} */
const PREVIEW_STATES = new Map([
  ["waiting", ["The preview waits for your permission", "warn", "asking"]],
  ["starting", ["The preview is starting", "busy", "working"]],
  ["running", ["The preview is running", "good", "window"]],
  ["failed", ["The preview failed", "bad", "failed"]],
  ["offline", ["The preview is offline", "quiet", "window"]],
]);

/** @param {[string, string, IconName] | undefined} status @param {Child[]} details */
function factRow(status, ...details) {
  const [label, tone, mark = "clock"] = status ?? [];
  return (
    label && h(".row", {}, icon(mark, tone), h(".grow", {}, h("span.title", {}, label), details))
  );
}

/** @param {string | undefined} text @param {boolean} open */
function outputOf(text, open) {
  const shown = h("pre.code.output", { tabindex: 0 }, h("span", {}, text));
  return text?.trim() && (open ? shown : h("details", {}, h("summary", {}, "Output"), shown));
}

/** @param {Clone} clone */
function checkFact({ check, checked }) {
  if (check?.inconclusive) {
    return factRow(
      ["The check fails on the base too", "warn", "warning"],
      outputOf(check.output, false),
    );
  }
  const passed = checked === "passed";
  return (
    checked &&
    factRow(
      [`Check ${checked}`, passed ? "good" : "bad", passed ? "passed" : "failed"],
      !passed && outputOf(check?.output, true),
    )
  );
}

/** @param {Clone} clone */
function publicationFact(clone) {
  const { pull_request: url, published, merged } = clone;
  const number = url?.match(PULL_REQUEST)?.[1];
  const lag =
    published === false &&
    !merged &&
    h("span.soft", {}, "Its work has changed since it was published.");
  if (!url || !number) {
    return (
      typeof published === "boolean" && factRow(["Published", lag ? "warn" : "good", "upload"], lag)
    );
  }
  const words = h("span.grow", {}, h("span.title", {}, `Pull request #${number}`), lag);
  return button(
    ".row",
    () => openLink(clone, url),
    icon("pull", lag ? "warn" : "good"),
    words,
    icon("onwards"),
  );
}

/** @param {Clone} clone */
function previewFact(clone) {
  const { preview } = clone;
  const detail = preview?.state !== "running" && preview?.reason;
  const output = outputOf(preview?.output, preview?.state === "failed");
  return factRow(
    PREVIEW_STATES.get(preview?.state ?? ""),
    detail && h("span.soft", {}, withCode(detail)),
    output,
  );
}

/** @param {Clone} clone */
function runFact(clone) {
  const { run } = clone;
  /** @type {[string, string, IconName]} */
  let status = [
    `The last run ended with status ${run?.exit}`,
    run?.exit ? "bad" : "good",
    "terminal",
  ];
  if (run?.exit === null) {
    status = [
      isBusy(clone) ? "The last run has not ended" : "The last run was cut short",
      "warn",
      "terminal",
    ];
  }
  const lag = clone.run_outdated && h("span.caution", {}, "Its work has changed since.");
  return run && factRow(status, lag, h("code.prose", {}, run.command), outputOf(run.output, !lag));
}

/** @param {Clone} clone */
function nextSteps(clone) {
  const ticket = state.previews.get(clone.id);
  const url = ticket && ticket.until > Date.now() && isPreviewLive(clone) && ticket.url;
  const open = async () => {
    // The address works once, and the next tap on Preview gets another.
    url && (await openLink(clone, url)) && state.previews.delete(clone.id);
    drawNews();
  };
  const steps = actionsOf(clone).filter(({ mark }) => NEXT_STEPS.includes(mark));
  const buttons = steps.map(({ label, mark, begin }, index) => {
    const classes =
      index === 0 && clone.state === "done" && (mark === "merge" || mark === "upload")
        ? ".primary"
        : "";
    return url && mark === "window"
      ? button(".action.primary", open, icon(mark), "Open the preview")
      : writeButton(classes, clone, label, begin, { mark });
  });
  return buttons.length > 0 && h(".actions", {}, buttons);
}

/** @param {Clone} clone */
function standingCard(clone) {
  const { changes, ci, merge, group } = clone;
  const [verb, tone, mark] = MERGE_STATES.get(merge?.state ?? "") ?? [
    "Not merged into",
    "bad",
    "failed",
  ];
  const size = h("span.title", {}, `${counted(changes?.files ?? 0, "file")} changed`);
  const race = h(
    "span.grow.title",
    {},
    clone.rank ? `Ranked ${clone.rank} in its race` : "One of a race",
  );
  const rows = [
    isLive(clone) && factRow(statusOf(clone), progressLine(clone)),
    Boolean(changes?.files) &&
      button(
        ".row",
        () => showTab("changes"),
        icon("file", "quiet"),
        h("span.spread", {}, size, lineCounts(changes)),
        icon("onwards"),
      ),
    group && button(".row", () => openRace(group), icon("race", "quiet"), race, icon("onwards")),
    checkFact(clone),
    publicationFact(clone),
    ci && factRow(CI_STATES.get(ci.state), facts(...ci.failing)),
    merge && factRow([`${verb} ${merge.branch}`, tone, mark]),
    previewFact(clone),
  ];
  const steps = nextSteps(clone);
  return rows.some(Boolean) ? h(".rows.standing", {}, rows, steps && h(".row", {}, steps)) : steps;
}
