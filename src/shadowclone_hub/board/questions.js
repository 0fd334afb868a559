// A clone's question, permission or plan, with the buttons that answer it.

const ASKS = new Map([
  ["permission", "Asks permission"],
  ["plan", "Proposes a plan"],
]);
// A node takes each of these, alone, for the approval of a plan.
const APPROVAL = /^[\s\p{C}]*(yes|y|ok|approve|approved|allow)[\s\p{C}.!]*$/iu;
// A longer question is read on its clone's own screen.
const SHORT_QUESTION = { characters: 320, lines: 7 };

/**
 * A question, and its answers if the whole of it is shown.
 * @param {Clone} clone
 * @param {Question} question
 * @param {boolean} inFull whether it came from `get`, for a screen with room for it
 */
function questionPanel(clone, question, inFull) {
  const { id, kind, text } = question;
  const isShort =
    text.length <= SHORT_QUESTION.characters && text.split("\n").length <= SHORT_QUESTION.lines;
  // `list` cuts by the size in JSON, so what is left of a question in Chinese or emoji is short.
  const isCut = text.endsWith("[cut]");
  const isWhole = inFull ? !goesOn(question) : isShort && !isCut;
  const words = h(kind === "permission" ? "pre.command" : "p.prose", {}, text);
  const open = () => openClone(clone, inFull ? "report" : "summary");
  const readOn = button(".action.primary", open, "Read it all");
  return h(
    ".question",
    { key: id },
    h("h3", {}, ASKS.get(kind) ?? "Asks you"),
    isWhole ? words : h(".glimpse", {}, words),
    allows(clone, "answer") && (isWhole ? answersTo(clone, question) : h(".actions", {}, readOn)),
  );
}

/** Whether `get` cut it. A permission that long was denied already. @param {Question} question */
function goesOn({ kind, text }) {
  return kind !== "permission" && text.endsWith("[cut]");
}

/**
 * The answers to the questions that `get` cut, for below the last page of the view `report`.
 * @param {Clone} clone
 * @param {string} text all of that view
 */
function answersToLong(clone, text) {
  const long = allows(clone, "answer") ? clone.questions.filter(goesOn) : [];
  return [
    long.length > 0 &&
      text.trimEnd().endsWith("[cut]") &&
      h("p.soft", {}, "This was too long to keep whole. Ask it for a shorter one."),
    long.map((question) => h(".question", { key: question.id }, answersTo(clone, question))),
    outcomeNote(clone.id),
  ];
}

/** @param {Clone} clone @param {Question} question */
function answersTo(clone, question) {
  /** @param {string} classes @param {string} label @param {string} text */
  const choice = (classes, label, text) =>
    writeButton(classes, `${question.id}=${text}`, label, (key) =>
      answer(clone, question, text, key),
    );
  const typed = state.drafts.get(question.id)?.trim() ?? "";
  /** @param {string} classes @param {string} label */
  const reply = (classes, label) =>
    writeButton(classes, question.id, label, (key) => answer(clone, question, typed, key), !!typed);
  if (question.kind === "permission") {
    const always = here()?.name === "clone" && choice("", "Always allow", "always");
    return h(
      ".actions",
      {},
      choice("", "Deny", "deny"),
      always,
      choice(".primary", "Allow", "allow"),
    );
  }
  if (question.kind === "plan") {
    // One button, which says what the typed words will do. Approving would drop other words.
    const verdict =
      typed && !APPROVAL.test(typed)
        ? reply(".primary", "Ask for a new plan")
        : choice(".primary", "Approve", "approve");
    return [draftField(question.id, "Or say what to change"), h(".actions", {}, verdict)];
  }
  const options = question.options.map((option) => choice("", option, option));
  return [
    options.length > 0 && h(".options", {}, options),
    draftField(question.id, options.length ? "Or in your own words" : "Your answer"),
    (typed || !options.length) && h(".actions", {}, reply(".primary", "Answer")),
  ];
}
