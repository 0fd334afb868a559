// Facts about a clone, and how they are worded.

/** Each state's words, colour and icon. @type {Map<string, [string, string, IconName]>} */
const STATES = new Map([
  ["queued", ["Queued", "quiet", "clock"]],
  ["working", ["Working", "busy", "working"]],
  ["waiting", ["Needs you", "warn", "asking"]],
  ["done", ["Done", "good", "passed"]],
  ["failed", ["Failed", "bad", "failed"]],
  ["limited", ["At its usage limit", "warn", "clock"]],
  ["stopped", ["Stopped", "quiet", "stop"]],
  ["interrupted", ["Interrupted", "bad", "warning"]],
]);

/** @param {Clone} clone @returns {[string, string, IconName]} */
function statusOf(clone) {
  const [label, tone, mark] = STATES.get(clone.state) ?? [clone.state, "quiet", "clock"];
  if (clone.stale) {
    return [`${label} when last seen`, "quiet", mark];
  }
  if (clone.publish_due) {
    return ["Publishing", "busy", "upload"];
  }
  if (clone.merged && hasEnded(clone)) {
    return ["Merged", "busy", "merge"];
  }
  return clone.archived ? ["Archived", "quiet", "archive"] : [label, tone, mark];
}

/** @param {Clone} clone */
function isBusy(clone) {
  return clone.state === "queued" || clone.state === "working";
}

/** @param {Clone} clone */
function isLive(clone) {
  return isBusy(clone) && !clone.stale;
}

/** @param {Clone} clone */
function hasEnded(clone) {
  return !isBusy(clone) && clone.state !== "waiting";
}

/** One that has ended can have a question too, about its preview. @param {Clone} clone */
function needsOwner(clone) {
  return clone.state === "waiting" || clone.questions.length > 0;
}

/** None can work while its node is offline. @param {Clone} clone @param {string} operation */
function allows(clone, operation) {
  return !clone.stale && clone.actions.includes(operation);
}

/** @param {Clone} clone */
function workerOf({ agent, model }) {
  return model ? `${agent} (${model})` : agent;
}

/** @param {Clone} clone */
function workerAndNode(clone) {
  return `${workerOf(clone)} on ${clone.node}`;
}

/** Nothing for a change that the owner started, which most are. @param {Clone} clone */
function kindOf({ kind, schedule }) {
  return capitalized(
    [schedule && "scheduled", kind !== "change" && kind].filter(Boolean).join(" "),
  );
}

/** @param {number} count @param {string} noun */
function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {string} text */
function capitalized(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** @param {Usage | null} usage */
function spent(usage) {
  const cost = usage?.cost_usd ? `, $${usage.cost_usd.toFixed(2)}` : "";
  return usage && `${counted(usage.input_tokens + usage.output_tokens, "token")}${cost}`;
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

/** As `when`, for what has yet to happen and may be late. @param {string | null} moment */
function whenDue(moment) {
  return moment && Date.parse(moment) - Date.now() >= 60_000 ? when(moment) : "in a moment";
}

/** @param {number} minutes */
function timeSpan(minutes) {
  if (minutes < 59.5) {
    return `${Math.round(minutes)} min`;
  }
  const hours = minutes / 60;
  return hours < 48 ? `${Math.round(hours)} h` : `${Math.round(hours / 24)} d`;
}

/** When it goes on by itself, or else when it last changed. @param {Clone} clone */
function timeOf({ resume_at, updated_at }) {
  return resume_at ? `Resumes ${whenDue(resume_at)}` : when(updated_at);
}

/** @param {unknown} error */
function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
