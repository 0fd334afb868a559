// Making a write, and saying how it ended. A chat asks no approval for these calls, so each needs
// a deliberate tap.

const UNSURE =
  "No answer came, so this may or may not have happened. Trying again will not run it twice.";
const EARLIER_TRY = "An earlier tap had gone through, so this one did nothing more.";
const OTHER_WORK = "Its work has changed meanwhile, so this tap did nothing. Look at it first.";
const SLOW_WRITE_MS = 2000;
const SUCCESS_MS = 6000;

/**
 * Only this clone's other writes wait meanwhile.
 * @param {Deed} deed
 * @param {string} [confirm] the token of a refusal to which the owner has agreed
 * @param {boolean} [isRetry] whether an earlier try got no answer
 */
async function act(deed, confirm, isRetry = false) {
  const { clone, subject } = deed;
  const lane = clone?.id ?? "";
  if (state.running.has(lane)) {
    return;
  }
  // For a token, the node compares the facts that it named.
  if (!confirm && isForOtherWork(deed, isRetry)) {
    state.outcomes.set(subject, { deed, tone: "warn", text: OTHER_WORK });
    showSheet(null);
    return;
  }
  const running = { deed, isSlow: false };
  const timer = setTimeout(() => {
    running.isSlow = true;
    drawNews();
  }, SLOW_WRITE_MS);
  state.running.set(lane, running);
  state.sheet = null;
  draw();
  try {
    await deed.before?.();
    const args = { id: clone?.id, node: clone?.node, ...deed.args, confirm };
    succeed(deed, await write(args, deed.occasion));
  } catch (error) {
    if (error instanceof Refused && error.confirm) {
      state.outcomes.delete(subject);
      askToConfirm(deed, error.risk, error.confirm, Boolean(confirm));
    } else {
      const isUnsure = mayHaveRun(error);
      const retry = isUnsure ? () => act(deed, confirm, true) : undefined;
      const text = isUnsure ? UNSURE : messageOf(error);
      state.outcomes.set(subject, { deed, tone: isUnsure ? "warn" : "bad", text, retry });
    }
  }
  clearTimeout(timer);
  state.running.delete(lane);
  polling.wroteAt = Date.now();
  refreshNow(); // an answer from before the write would bring back what it changed
  drawNews();
}

/**
 * Whether the clone's work is no longer what the owner saw.
 * @param {Deed} deed
 * @param {boolean} isRetry
 */
function isForOtherWork({ clone, args, seen }, isRetry) {
  const present = state.clones.get(clone?.id ?? "");
  if (!seen || !present) {
    return false;
  }
  // The first try may be what moved the commit. The node knows, and otherwise refuses.
  const isLeftToNode = isRetry && args.commit && args.commit !== present.commit;
  return !isLeftToNode && seen !== workOf(present);
}

/** What changes with a turn or an undo, and not with news of CI. @param {Clone} clone */
function workOf({ commit, usage }) {
  return JSON.stringify([commit, usage]);
}

/** @param {Deed} deed @param {Written} written */
function succeed(deed, written) {
  const remark = written.repeated ? EARLIER_TRY : written.remark;
  const text = [deed.done(written), remark].filter(Boolean).join(" ");
  const outcome = { deed, tone: "good", text };
  for (const [subject, earlier] of state.outcomes) {
    if (earlier.tone === "good") {
      state.outcomes.delete(subject);
    }
  }
  state.outcomes.set(deed.subject, outcome);
  if (!remark) {
    setTimeout(() => {
      state.outcomes.get(deed.subject) === outcome && state.outcomes.delete(deed.subject);
      drawNews();
    }, SUCCESS_MS);
  }
  const { clone, schedule } = written;
  clone && adoptSummary(clone);
  host.tellModel?.(`${clone ? `Clone ${clone.id}` : `Schedule ${schedule?.id}`}: ${deed.told}.`);
  deed.after?.(written);
}

/** @param {Deed} deed @param {string} risk @param {string} token @param {boolean} isAgain */
function askToConfirm(deed, risk, token, isAgain) {
  state.sheet = () => ({
    title: `${deed.label}?`,
    body: [
      deed.clone && h("p.title", {}, deed.clone.title),
      isAgain && note("warn", "This has changed since you agreed, so nothing was done."),
      h("p.prose", {}, withCode(risk)),
      sheetButtons(token, ".danger", "Yes, go ahead", () => act(deed, token)),
    ],
  });
}

/**
 * A write that has no words to tell it from a later one. Once the clone has changed, it is new.
 * @param {Clone} clone
 * @param {Arguments} args
 * @param {{label: string, done: string, told: string}} words
 * @returns {Deed}
 */
function plainDeed(clone, args, { label, done, told }) {
  const subject = `${clone.id} ${args.operation}`;
  return { clone, subject, args, label, told, done: () => done, occasion: clone.updated_at };
}

/** @param {Outcome} outcome @param {Child} [about] */
function outcomeNote({ deed, tone, text, retry }, about) {
  const dismiss = () => {
    state.outcomes.delete(deed.subject);
    drawNews();
  };
  const again = retry && writeButton(".small", deed.clone, "Try again", retry);
  const words = h("span.grow", {}, about, h("span.prose", {}, withCode(text)), again);
  const props = {
    key: deed.subject,
    "data-tone": tone,
    role: tone === "good" ? "status" : "alert",
  };
  return h(".note.outcome", props, words, iconButton("cross", "Dismiss", dismiss));
}

/** The outcome of an answer that did not go through stays at its question. @param {Outcome} outcome */
function staysAtQuestion({ deed, tone }) {
  return Boolean(deed.question) && tone !== "good";
}

/** How writes stand, each under the name of what it is about. It shows on every screen. */
function outcomeNotes() {
  /** @param {Deed} deed */
  const elsewhere = ({ clone }) => clone && clone.id !== here()?.id && clone.title;
  const slow = [...state.running.values()].filter(({ isSlow }) => isSlow);
  const ended = [...state.outcomes.values()].filter(
    ({ deed }) => !shownQuestions.has(deed.subject),
  );
  return [
    ended.map((outcome) => {
      const { deed, tone } = outcome;
      const names = [tone !== "good" && deed.label, elsewhere(deed)].filter(Boolean);
      return outcomeNote(outcome, names.length > 0 && h("strong", {}, names.join(": ")));
    }),
    slow.map(({ deed }) => {
      const names = [deed.label, elsewhere(deed)].filter(Boolean).join(": ");
      return note("quiet", `Waiting for ${deed.clone?.node ?? "the hub"}… (${names})`);
    }),
  ];
}
