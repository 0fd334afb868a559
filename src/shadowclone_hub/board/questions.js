// A clone's question, permission or plan, with the buttons that answer it.

const ASKS = new Map([
  ["permission", "Asks permission"],
  ["plan", "Proposes a plan"],
]);
// A longer question is read on its clone's own screen.
const SHORT_QUESTION = { characters: 320, lines: 7 };
// The owner's words go as a note beside this, so that no praise among them approves the plan.
const NEW_PLAN = "Change the plan as follows.";

/** For the owner and for the model, by kind and answer. @type {Map<string, [string, string]>} */
const VERDICTS = new Map([
  ["permission allow", ["Allowed", "allowed the permission"]],
  ["permission always", ["Allowed for this clone", "always allowed the permission"]],
  ["permission remember", ["Allowed", "allowed and remembered the permission"]],
  ["permission deny", ["Denied", "denied the permission"]],
  ["plan approve", ["Approved", "approved the plan"]],
  [`plan ${NEW_PLAN}`, ["Asked for a new plan", "asked for changes to the plan"]],
]);

/** The subjects whose outcomes this draw has put at their questions. @type {Set<string>} */
const shownQuestions = new Set();

/** @param {Clone} clone @param {Question} question */
function subjectOf(clone, question) {
  return `${clone.id} ${question.id}`;
}

/** The open questions, after any closed one whose answer did not go through. @param {Clone} clone */
function questionsOf(clone) {
  const closed = [...state.outcomes.values()]
    .filter((outcome) => staysAtQuestion(outcome) && outcome.deed.clone?.id === clone.id)
    .flatMap(({ deed }) => deed.question ?? [])
    .filter(({ id }) => !clone.questions.some((open) => open.id === id));
  return [...closed, ...clone.questions];
}

/** @param {Clone} clone @param {Question} question @param {string} label @param {string} text @param {string} [note] */
function answer(clone, question, label, text, note) {
  const subject = subjectOf(clone, question);
  const [verdict, told] = VERDICTS.get(`${question.kind} ${text}`) ?? [
    "Answered",
    "answered the question",
  ];
  const words = question.text.replace(/[\s`]+/g, " ").trim();
  const glimpse = words.length > 60 ? `${words.slice(0, 60)}…` : words;
  act({
    clone,
    question,
    subject,
    label,
    args: { operation: "answer", question: question.id, text, note: note || undefined },
    told: `${told} ${question.id}`,
    done: () => (question.kind === "plan" ? `${verdict}.` : `${verdict}: “${glimpse}”`),
    after: () => state.drafts.delete(subject),
  });
}

/**
 * A question, and its answers if the whole of it is shown.
 * @param {Clone} clone
 * @param {Question} question
 * @param {boolean} inFull whether it came from `get`, for a screen with room for it
 */
function questionPanel(clone, question, inFull) {
  const { id, kind, text, cut } = question;
  const subject = subjectOf(clone, question);
  const outcome = state.outcomes.get(subject);
  const failure =
    outcome && staysAtQuestion(outcome) && shownQuestions.add(subject) && outcomeNote(outcome);
  /** @param {string} words */
  const shown = (words) =>
    kind === "plan"
      ? markdown(words)
      : h(kind === "permission" ? "pre.command" : "p.prose", {}, words);
  /** @param {string} heading @param {Child[]} content */
  const panel = (heading, ...content) =>
    h(".question", { key: id }, h("h3", {}, heading), content, failure);
  const asks = ASKS.get(kind) ?? "Asks you";
  // `list` cuts by the size in JSON, so what is left of a question in Chinese or emoji is short.
  const isShort =
    text.length <= SHORT_QUESTION.characters &&
    text.split("\n").length <= SHORT_QUESTION.lines &&
    !cut;
  const glimpse = isShort ? shown(text) : h(".glimpse", {}, shown(text));
  if (!clone.questions.some((open) => open.id === id)) {
    return panel("No longer open", glimpse);
  }
  if (!allows(clone, "answer")) {
    return panel(asks, inFull ? shown(text) : glimpse);
  }
  if (!inFull && !isShort) {
    return panel(
      asks,
      glimpse,
      button(".action.primary", () => openClone(clone), "Read it all"),
    );
  }
  if (!goesOn(question)) {
    return panel(asks, shown(text), answersTo(clone, question, inFull));
  }
  const whole = viewOf(clone, { view: "report" }, `${clone.updated_at} ${id}`);
  // After a read that failed, the page is still that of an earlier question.
  const isOfThisOne = whole.page?.clone.questions.some((each) => each.id === id);
  /** @param {Detail} page */
  const withAnswers = ({ text: all, cursor }) => [
    shown(all ?? ""),
    !cursor && answersTo(clone, question, true),
  ];
  return panel(asks, whenRead(isOfThisOne ? whole : { ...whole, page: undefined }, withAnswers));
}

/** Whether `get` cut it, and the view `report` has the rest. @param {Question} question */
function goesOn({ kind, cut }) {
  return kind !== "permission" && cut;
}

/** @param {Clone} clone @param {Question} question @param {boolean} inFull */
function answersTo(clone, question, inFull) {
  const guard = subjectOf(clone, question);
  const typed = draftOf(guard).trim();
  /** @param {string} classes @param {string} label @param {string} text */
  const choice = (classes, label, text, ready = true) =>
    writeButton(
      classes,
      clone,
      label,
      () => answer(clone, question, label, text, text === typed ? "" : typed),
      { guard, ready },
    );
  if (question.kind === "permission" && question.cut) {
    const why = note("warn", "It is too long to show whole, so it cannot be allowed here.");
    return [why, guarded(guard, choice("", "Deny", "deny"))];
  }
  if (question.kind === "permission") {
    /** @param {string} label @param {string} text */
    const wider = (label, text) =>
      inFull && question.options.includes(text) && choice(".small", label, text);
    return [
      draftField(guard, "Add a note (optional)", { rows: 1 }),
      guarded(guard, choice("", "Deny", "deny"), choice(".primary", "Allow", "allow")),
      inFull &&
        h(
          ".actions",
          {},
          wider("Always in this clone", "always"),
          wider("Remember for the repository", "remember"),
        ),
    ];
  }
  if (question.kind === "plan") {
    return [
      draftField(guard, "A note, or what to change"),
      guarded(
        guard,
        choice("", "Ask for a new plan", NEW_PLAN, Boolean(typed)),
        choice(".primary", "Approve", "approve"),
      ),
    ];
  }
  const { options, multiple } = question;
  const field = draftField(guard, options.length ? "A note, or your own answer" : "Your answer");
  if (multiple) {
    const key = `${guard} chosen`;
    const chosen = options.filter((option) => chosenIn(key).includes(option));
    const rows = options.map((option) =>
      checkRow(chosen.includes(option), () => toggleChoice(key, option), option),
    );
    const text = chosen.join("\n") || typed;
    return [
      h(".rows", {}, rows),
      field,
      guarded(guard, choice(".primary", "Answer", text, Boolean(text))),
    ];
  }
  return [
    h(
      ".options",
      { "data-guard": guard },
      options.map((option) => choice("", option, option)),
    ),
    field,
    (typed || !options.length) &&
      h(".actions", {}, choice(".primary", "Answer", typed, Boolean(typed))),
  ];
}
