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
  return minutes < 0 ? `${timeSpan(size)} ago` : `in ${timeSpan(size)}`;
}

/** Such as "5 min", "2 h" or "3 d". @param {number} minutes */
function timeSpan(minutes) {
  if (minutes < 59.5) {
    return `${Math.round(minutes)} min`;
  }
  const hours = minutes / 60;
  return hours < 48 ? `${Math.round(hours)} h` : `${Math.round(hours / 24)} d`;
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

/** What the check said of the present commit. @param {Clone} clone */
function checkWords({ checked }) {
  return checked && `Check ${checked}`;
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

/** @param {Child} start */
function topBar(start) {
  const again = () => {
    const place = here();
    if (place?.name === "clone") {
      place.page = undefined;
    }
    return refreshNow();
  };
  const paused = state.paused && h("span.soft", {}, "Paused");
  return h("header", {}, start, h("span.end", {}, paused, iconButton("refresh", "Refresh", again)));
}

function backButton() {
  return button(".back", goBack, icon("back"), "Back");
}

function troubleNote() {
  return state.trouble && note("bad", withCode(state.trouble));
}

/** @param {Clone} clone @param {Child[]} more */
function whereabouts(clone, ...more) {
  return facts(clone.repository, `${clone.agent} on ${clone.node}`, ...more);
}

/** @param {string} [id] only if the last action was on this clone */
function outcomeNote(id) {
  const { outcome } = state;
  const isFor = outcome && (id === undefined || outcome.id === id);
  return isFor && note(outcome.failed ? "bad" : "good", withCode(outcome.text));
}
