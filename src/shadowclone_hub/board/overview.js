// A clone's first tab: what it asks, how its work stands, and what was said.

const SEVERITY_TONES = new Map([
  ["high", "bad"],
  ["medium", "warn"],
]);

/** @param {Clone} clone */
function overviewTab(clone) {
  const { progress = [], messages = [] } = clone;
  const steps = progress.map(({ text, done }) =>
    h("li", { "data-done": done }, h("span.box", {}, icon("tick")), h("span", {}, text)),
  );
  return [
    questionCards(clone, true),
    remarksOn(clone),
    standingCard(clone),
    clone.run && h(".rows.run", {}, runFact(clone)),
    findingsSection(clone),
    reportSection(clone),
    progress.some(({ done }) => !done || !hasEnded(clone)) &&
      section("Progress", null, h("ul.card.steps", {}, steps)),
    clone.task && section("Task", null, h(".card", {}, h("p.prose", {}, clone.task))),
    messages.length > 0 &&
      section(
        "Messages",
        null,
        h(
          ".rows",
          {},
          messages.map((each) => messageRow(clone, each)),
        ),
      ),
    aboutSection(clone),
  ];
}

/** @param {Clone} clone @param {boolean} inFull */
function questionCards(clone, inFull) {
  const shown = questionsOf(clone).slice(0, inFull ? undefined : 1);
  return shown.map((question) =>
    h(".card.asking", { key: question.id }, questionPanel(clone, question, inFull)),
  );
}

/** Why it is as it is, and its warnings. @param {Clone} clone */
function remarksOn(clone) {
  const { warnings } = clone;
  // Of an offline clone only the summary is known, whose reason repeats its warnings.
  const reason = clone.stale ? warnings.length === 0 && clone.reason : clone.state_reason;
  const tone = statusOf(clone)[1] === "bad" ? "bad" : "quiet";
  return [
    reason && clone.state !== "waiting" && note(tone, withCode(reason)),
    warnings.map(({ code, text }) =>
      h(
        ".note",
        { "data-tone": "warn", "data-code": code },
        icon("warning"),
        h("span", {}, withCode(text)),
      ),
    ),
  ];
}

/** @param {Clone} clone */
function reportSection(clone) {
  const { report, questions } = clone;
  // A plan is its turn's report too, and a long question shows below the report.
  if (!report || questions.some((each) => each.kind === "plan" || goesOn(each))) {
    return null;
  }
  const words = clone.report_cut
    ? whenRead(viewOf(clone, { view: "report" }), ({ text }) => markdown(text ?? ""))
    : markdown(report);
  // After a question, the last report no longer says what the work is.
  const { outcome } = clone;
  const isEarlier = outcome && !report.replace(/\s+/g, " ").includes(outcome.slice(0, 40));
  return [
    isEarlier && section("Outcome", null, h(".card", {}, markdown(outcome))),
    section("Report", null, h(".card", {}, words)),
  ];
}

/** A review's findings, which can be passed on to the author as comments. @param {Clone} clone */
function findingsSection(clone) {
  const { findings, more_findings: more = 0, from: author } = clone;
  if (!findings) {
    return null;
  }
  const key = `left out ${clone.id} ${clone.updated_at}`;
  const isChosen = (/** @type {number} */ index) => !chosenIn(key).includes(String(index));
  const rows = findings.map((finding, index) => {
    const { severity, text } = finding;
    const heading = h(
      "span.chips",
      {},
      pill(SEVERITY_TONES.get(severity) ?? "quiet", capitalized(severity)),
      h("code", {}, spotName(finding)),
    );
    const words = [heading, h("span.prose", {}, withCode(text))];
    return author
      ? checkRow(isChosen(index), () => toggleChoice(key, String(index)), words)
      : h(".row", {}, h(".grow", {}, words));
  });
  const chosen = findings.filter((_, index) => isChosen(index));
  const passOn = () => {
    addComments(
      author ?? "",
      chosen.map(({ path, line, text }) => ({ path, line, text })),
    );
    go({ name: "clone", id: author ?? "" });
  };
  const label = `Pass ${chosen.length} on to the author`;
  return section(
    "Findings",
    findings.length + more,
    h(
      ".rows",
      {},
      rows,
      rows.length + more === 0 && factRow(["It found nothing", "good", "passed"]),
    ),
    more > 0 && h("p.soft", {}, `The report has ${more} more.`),
    author && chosen.length > 0 && button(".action.primary", passOn, icon("comment"), label),
  );
}

/** @param {Clone} clone @param {Message} message */
function messageRow(clone, { text, said, by, delivered, pictures }) {
  const words = said ?? text.replace(DATA_TAG, "");
  const shown = pictures.map((path) => {
    const { page, error } = viewOf(clone, { view: "file", path }, "");
    const picture = page?.picture
      ? h("img", { src: page.picture, alt: "A photo that was sent" })
      : (error ?? "Photo");
    return button(".sent", () => openFile(clone, path), picture);
  });
  const heading = facts(by, !delivered && "Not delivered yet");
  return h(".row", {}, h(".grow", {}, heading, h("p.prose", {}, words), h(".chips", {}, shown)));
}

/** @param {Clone} clone */
function aboutSection(clone) {
  const { base, behind } = clone;
  const entries = factList({
    Id: clone.id,
    Branch: clone.branch,
    Base: base && `${base.ref}${behind ? `, ${counted(behind, "commit")} behind` : ""}`,
    From: clone.from,
    Mode: clone.mode,
    Usage: spent(clone.usage),
  });
  return section("About", null, entries);
}
