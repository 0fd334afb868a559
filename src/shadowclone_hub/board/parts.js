// The pieces that several screens share.

/** @param {string} classes @param {() => unknown} onclick @param {Child[]} content */
function button(classes, onclick, ...content) {
  return h(`button${classes}`, { type: "button", onclick }, content);
}

/** @param {IconName} name @param {string} label @param {() => unknown} onclick */
function iconButton(name, label, onclick) {
  return h(
    "button.round",
    { type: "button", "aria-label": label, title: label, onclick },
    icon(name),
  );
}

/**
 * A button that writes. It is dim whenever it would ignore a tap.
 * @param {string} classes
 * @param {Clone | undefined} clone
 * @param {string} label
 * @param {() => unknown} tapped
 * @param {{ready?: boolean, guard?: string | undefined, mark?: IconName}} options
 */
function writeButton(classes, clone, label, tapped, { ready = true, guard, mark } = {}) {
  const isInert =
    !ready || state.running.has(clone?.id ?? "") || Boolean(guard && isGuarded(guard));
  const props = {
    key: label,
    type: "button",
    "aria-label": label,
    "aria-disabled": isInert,
    "aria-busy": state.running.get(clone?.id ?? "")?.deed.label === label,
    onclick: () => isInert || tapped(),
  };
  return h(`button.action${classes}`, props, mark && icon(mark), h("span", {}, label));
}

/** Buttons that take no tap just after they appear or move. @param {string} guard @param {Child[]} buttons */
function guarded(guard, ...buttons) {
  return h(".actions", { "data-guard": guard }, buttons);
}

/** @param {string} key of the draft @param {string} label @param {Record<string, unknown>} props */
function draftField(key, label, props = {}, selector = "textarea") {
  return h(selector, {
    key,
    maxlength: 16_000,
    placeholder: label,
    "aria-label": label,
    value: draftOf(key),
    oninput: (/** @type {Typed} */ { target }) => setDraft(key, target.value),
    ...props,
  });
}

/** @param {string} label @param {[string, string][]} options @param {string} value @param {(value: string) => void} choose */
function picker(label, options, value, choose) {
  const onchange = (/** @type {Typed} */ { target }) => choose(target.value);
  const items = options.map(([key, words]) => h("option", { key, value: key }, words));
  return h(
    "span.picker",
    {},
    h("select", { "aria-label": label, value, onchange }, items),
    icon("down"),
  );
}

/** @param {boolean} checked @param {() => unknown} onclick @param {Child[]} content */
function checkRow(checked, onclick, ...content) {
  const props = { type: "button", role: "checkbox", "aria-checked": checked, onclick };
  return h(
    "button.row.choice",
    props,
    h("span.box", {}, icon("tick")),
    h("span.grow", {}, content),
  );
}

/** @param {string} label @param {boolean} pressed @param {() => unknown} onclick */
function chip(label, pressed, onclick) {
  return h("button.chip", { key: label, type: "button", "aria-pressed": pressed, onclick }, label);
}

/** @param {string} tone @param {Child[]} content */
function note(tone, ...content) {
  return h(".note", { "data-tone": tone, role: tone === "bad" ? "alert" : "status" }, content);
}

/** The hub's own sentences put commands in backticks. @param {string} text */
function withCode(text) {
  return text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));
}

/** @param {string} title @param {number | null} count @param {Child[]} content */
function section(title, count, ...content) {
  const badge = count !== null && h("span.count", {}, String(count));
  return h("section", { key: title }, h("h2", {}, title, badge), content);
}

/** @param {Child[]} items */
function facts(...items) {
  const spans = items.filter(Boolean).map((item) => h("span", {}, item));
  return spans.length > 0 && h("span.facts", {}, h("span", {}, spans));
}

/** @param {Record<string, Child>} values by their names */
function factList(values) {
  const entries = Object.entries(values).map(
    ([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value)),
  );
  return h("dl.card", {}, entries);
}

/** @param {number} share from 0 to 1 @param {string} label @param {string} tone */
function meter(share, label, tone) {
  const percent = Math.round(100 * share);
  const props = { role: "meter", "aria-label": label, "aria-valuenow": percent, "data-tone": tone };
  return h("span.meter", props, h("span", { style: { width: `${percent}%` } }));
}

/** @param {string} tone @param {Child[]} content */
function pill(tone, ...content) {
  return h("span.pill", { "data-tone": tone }, content);
}

/** @param {Clone} clone */
function statusPill(clone) {
  const [label, tone, mark] = statusOf(clone);
  return pill(tone, icon(mark), label);
}

/** @param {{added: number | null, removed: number | null} | null} counts */
function lineCounts(counts) {
  const { added, removed } = counts ?? {};
  const both = [h("ins", {}, `+${added}`), " ", h("del", {}, `−${removed}`)];
  return Boolean(added || removed) && h("span.counts", {}, both);
}

/** What the check said of one commit. @param {{checked: string | null}} subject */
function checkWords({ checked }) {
  const tone = checked === "passed" ? "good" : "bad";
  return checked && h("span.status", { "data-tone": tone }, `Check ${checked}`);
}

/** @param {Clone | undefined} clone as `get` gives it */
function progressLine(clone) {
  const steps = clone?.progress ?? [];
  const done = steps.filter((step) => step.done).length;
  const doing = steps.find((step) => !step.done)?.text ?? clone?.activity;
  const count = h("span.soft", {}, `${done} of ${steps.length}`);
  return [
    doing && h("span.clamp", {}, doing),
    steps.length > 0 && h("span.gauge", {}, meter(done / steps.length, "Progress", "busy"), count),
  ];
}

/** @param {Clone} clone */
function offlineNote({ stale, node }) {
  const advice = "is offline, so this is the last that was heard. Wake it, or run";
  return (
    stale && note("quiet", `${node} ${advice} `, h("code", {}, "shadowclone-hub link"), " there.")
  );
}

function troubleNote() {
  const { trouble } = state;
  const tone = trouble instanceof Unreachable || trouble instanceof Refused ? "bad" : "warn";
  return trouble && note(tone, withCode(trouble.message));
}

/** @param {Child} title @param {Child[]} tools */
function topBar(title, ...tools) {
  const again = () => {
    views.refreshes++;
    refreshNow();
  };
  return h(
    ".bar",
    {},
    state.trail.length > 1 && iconButton("back", "Back", goBack),
    h(".name", {}, title),
    state.paused && h("span.soft", {}, "Paused"),
    iconButton("refresh", "Refresh", again),
    tools,
  );
}

function loading() {
  const bars = [1, 2, 3].map(() => h("span", {}));
  return h(".loading", { role: "status", "aria-label": "Loading" }, bars);
}

/** @param {string} title @param {Child[]} advice */
function emptiness(title, ...advice) {
  return h(".empty", {}, logo(), h("h2", {}, title), advice);
}

/** For a `ref`: put the caret in a field that a tap has just brought up. @param {HTMLElement | null} field */
function takeFocus(field) {
  queueMicrotask(() => field?.focus());
}
