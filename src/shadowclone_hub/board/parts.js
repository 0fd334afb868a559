// The pieces that several screens share.

const ICONS = {
  back: "M15 5l-7 7 7 7",
  onwards: "M9 5l7 7-7 7",
  refresh: "M20 12a8 8 0 1 1-2.6-5.9M20 4v4.5h-4.5",
  photo:
    "M3 8.5A2.5 2.5 0 0 1 5.5 6H8l1.5-2h5L16 6h2.5A2.5 2.5 0 0 1 21 8.5v9a2.5 2.5 0 0 1-2.5 2.5h-13A2.5 2.5 0 0 1 3 17.5zM15.5 13a3.5 3.5 0 1 1-7 0 3.5 3.5 0 0 1 7 0",
  tick: "M5 12.5l4.5 4.5L19 7.5",
  cross: "M6 6l12 12M18 6L6 18",
};

/** Each state's words and colour. A later release's states show under their own names. */
const STATES = new Map([
  ["queued", ["Queued", "quiet"]],
  ["working", ["Working", "busy"]],
  ["waiting", ["Needs you", "warn"]],
  ["done", ["Done", "good"]],
  ["failed", ["Failed", "bad"]],
  ["limited", ["At its usage limit", "warn"]],
  ["stopped", ["Stopped", "quiet"]],
  ["interrupted", ["Interrupted", "bad"]],
]);
const ASKS = new Map([
  ["permission", "Asks permission"],
  ["plan", "Proposes a plan"],
]);
// A node takes each of these, alone, for the approval of a plan.
const APPROVAL = /^[\s\p{C}]*(yes|y|ok|approve|approved|allow)[\s\p{C}.!]*$/iu;
// A longer question is read on its clone's own screen.
const SHORT_QUESTION = { characters: 320, lines: 7 };

/** @param {keyof typeof ICONS} name */
function icon(name) {
  return h(
    "svg.icon",
    { viewBox: "0 0 24 24", "aria-hidden": true },
    h("path", { d: ICONS[name] }),
  );
}

function logo() {
  const square = (/** @type {number} */ x, /** @type {number} */ opacity) =>
    h("rect", { x, y: 14 - x, width: 18, height: 18, rx: 6, opacity });
  const props = { viewBox: "0 0 32 32", "aria-hidden": true };
  return h("svg.logo", props, square(12, 0.25), square(7, 0.5), square(2, 1));
}

/** @param {string} classes @param {() => unknown} onclick @param {Child[]} content */
function button(classes, onclick, ...content) {
  return h(`button${classes}`, { type: "button", onclick }, content);
}

/** @param {keyof typeof ICONS} name @param {string} label @param {() => unknown} onclick */
function iconButton(name, label, onclick) {
  return h("button.round", { type: "button", "aria-label": label, onclick }, icon(name));
}

/**
 * A button that writes. It is inert while another write runs, and just after things have moved.
 * @param {string} classes
 * @param {string} key
 * @param {string} label
 * @param {(key: string) => unknown} write
 */
function writeButton(classes, key, label, write, ready = true) {
  const props = {
    key,
    type: "button",
    disabled: ready ? undefined : "",
    "aria-disabled": !canAct(),
    "aria-busy": state.running === key,
    onclick: () => canAct() && write(key),
  };
  return h(`button.action${classes}`, props, label);
}

/** @param {string} key of the draft @param {string} label */
function draftField(key, label) {
  return h("textarea", {
    key,
    rows: 2,
    maxlength: 16_000,
    placeholder: label,
    "aria-label": label,
    value: state.drafts.get(key) ?? "",
    oninput: (/** @type {{target: HTMLTextAreaElement}} */ { target }) => {
      state.drafts.set(key, target.value);
      draw();
    },
  });
}

/** @param {string} tone @param {Child[]} content */
function note(tone, ...content) {
  return h(".note", { "data-tone": tone, role: tone === "bad" ? "alert" : "status" }, content);
}

/** The hub's own sentences put commands in backticks. @param {string} text */
function withCode(text) {
  return text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));
}

/** @param {string} title @param {Child[]} content */
function section(title, ...content) {
  return h("section", { key: title }, h("h2", {}, title), content);
}

/** @param {Child[]} items */
function facts(...items) {
  const spans = items.filter(Boolean).map((item) => h("span", {}, item));
  return h("span.facts", {}, h("span", {}, spans));
}

/** @param {number} share from 0 to 1 @param {string} label @param {string} tone */
function meter(share, label, tone) {
  const percent = Math.round(100 * share);
  const props = { role: "meter", "aria-label": label, "aria-valuenow": percent, "data-tone": tone };
  return h("span.meter", props, h("span", { style: `width: ${percent}%` }));
}

/** Such as "5 min ago" or "in 2 h". @param {string} moment */
function when(moment) {
  const minutes = (Date.parse(moment) - Date.now()) / 60_000;
  const size = Math.abs(minutes);
  if (size < 1) {
    return "just now";
  }
  const [unit, length] = size < 59.5 ? ["min", 1] : size < 48 * 60 ? ["h", 60] : ["d", 24 * 60];
  const span = `${Math.round(size / length)} ${unit}`;
  return minutes < 0 ? `${span} ago` : `in ${span}`;
}

/** @param {Clone} clone */
function statusOf(clone) {
  const [label = clone.state, tone = "quiet"] = STATES.get(clone.state) ?? [];
  if (clone.stale) {
    return { label: `${label} when last seen`, tone: "quiet" };
  }
  if (clone.archived) {
    return { label: "Archived", tone: "quiet" };
  }
  return clone.merged && hasEnded(clone) ? { label: "Merged", tone: "busy" } : { label, tone };
}

/** @param {Clone} clone */
function statusPill(clone) {
  const { label, tone } = statusOf(clone);
  return h("span.pill", { "data-tone": tone }, label);
}

/** @param {number | string} added @param {number | string} removed */
function lineCounts(added, removed) {
  return h("span.counts", {}, h("ins", {}, `+${added}`), " ", h("del", {}, `−${removed}`));
}

/** @param {Clone} clone */
function changeCounts({ changes }) {
  return Boolean(changes?.files) && changes && lineCounts(changes.added, changes.removed);
}

/** @param {Clone} clone */
function resumption({ resume_at }) {
  const isDue = resume_at && Date.parse(resume_at) - Date.now() < 60_000;
  return resume_at && `Resumes ${isDue ? "in a moment" : when(resume_at)}`;
}

/** @param {Clone | undefined} clone as `get` gives it */
function progressLine(clone) {
  const steps = clone?.progress ?? [];
  const done = steps.filter((step) => step.done).length;
  const doing = steps.find((step) => !step.done)?.text ?? clone?.activity;
  const count = h("span.soft", {}, `${done} of ${steps.length}`);
  return [
    doing && h("span.doing", {}, doing),
    steps.length > 0 && h("span.gauge", {}, meter(done / steps.length, "Progress", "busy"), count),
  ];
}

/** @param {Clone} clone @param {string} view */
function openClone(clone, view = "summary") {
  go({ name: "clone", id: clone.id, node: clone.node, view });
}

/** @param {Clone} clone */
function offlineNote({ stale, node }) {
  const advice = "is offline, so this is the last that was heard. Wake it, or start its link with";
  return stale && note("quiet", `${node} ${advice} `, h("code", {}, "shadowclone-hub link"), ".");
}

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
  const isWhole = inFull || (isShort && !isCut);
  const words = h(kind === "permission" ? "pre.command" : "p.prose", {}, text);
  const readOn = button(".action.primary", () => openClone(clone), "Read it all");
  return h(
    ".question",
    { key: id },
    h("h3", {}, ASKS.get(kind) ?? "Asks you"),
    isWhole ? words : h(".glimpse", {}, words),
    // A permission that is too long for `get` was denied already.
    inFull &&
      kind !== "permission" &&
      !clone.stale &&
      isCut &&
      h("p.soft", {}, "This was too long to show whole. Ask it for a shorter one."),
    allows(clone, "answer") && (isWhole ? answersTo(clone, question) : h(".actions", {}, readOn)),
  );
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

/** @param {string} [id] only if the last action was on this clone */
function outcomeNote(id) {
  const { outcome } = state;
  const isFor = outcome && (id === undefined || outcome.id === id);
  return isFor && note(outcome.failed ? "bad" : "good", withCode(outcome.text));
}
