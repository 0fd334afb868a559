// Schedules: their rows on the board, what can be done to one, and the fields that make one.

const PAUSES = new Map([
  ["revoked", "Its maker has lost its access."],
  ["locked", "The hub was locked, and its clones were stopped."],
  ["restored", "A backup was restored."],
]);
const HOLD_UPS = new Map([
  ["unfinished", "Its last clone has not finished."],
  ["daily_usd", "Its machine has reached its limit of cost for 24 hours."],
  ["daily_clones", "Schedules have started their share of the day's clones."],
  ["quota", "Its agent's quota is nearly used up."],
]);
/** The days that the form offers, by their field of a cron expression. */
const DAYS = new Map([
  ["*", "Every day"],
  ["1-5", "Every weekday"],
  ["1", "Every Monday"],
]);
const USUAL_TIME = "03:00";

/** Its words, colour and icon, and why it does not run. @param {Schedule} schedule @returns {[string, string, IconName, string?]} */
function standingOf({ paused, held_up, reason, next_at, stale, node }) {
  if (stale) {
    return [`${node} is offline`, "quiet", "repeat"];
  }
  if (paused) {
    return ["Paused", "warn", "stop", PAUSES.get(paused) ?? reason ?? ""];
  }
  if (held_up) {
    const why = HOLD_UPS.get(held_up) ?? reason?.replace(DATA_TAG, "") ?? "";
    return ["Held up", held_up === "failed" ? "bad" : "warn", "warning", why];
  }
  return [`Next ${whenDue(next_at)}`, "quiet", "repeat"];
}

/** In words, where the form could have made it. @param {Schedule} schedule */
function timingOf({ when: timing }) {
  if (/^\d{4}-/.test(timing)) {
    return `Once, ${timing.replace("T", " at ")}`;
  }
  const [, minute = "", hour = "", days = ""] = timing.match(/^(\d+) (\d+) \* \* (\S+)$/) ?? [];
  const time = `${hour.padStart(2, "0")}:${minute.padStart(2, "0")}`;
  return DAYS.has(days) ? `${DAYS.get(days)} at ${time}` : h("code", {}, timing);
}

/** @param {Place} place @param {Listing} listing */
function schedulesSection({ filter = {} }, { schedules, more_schedules: more }) {
  const all = () => go({ name: "board", filter: { state: "scheduled" } });
  const hasMore = more > 0 && filter.state !== "scheduled";
  return rowsSection("Schedules", schedules.length + (hasMore ? more : 0), [
    ...schedules.map(scheduleRow),
    ...(hasMore ? [titledRow(all, "more", null, "All schedules")] : []),
  ]);
}

/** @param {Schedule} schedule */
function scheduleRow(schedule) {
  const [label, tone, mark, why] = standingOf(schedule);
  const status = h("span.status", { "data-tone": tone }, label);
  return titledRow(
    () => showSchedule(schedule),
    schedule.id,
    icon(mark, tone),
    schedule.title,
    why && h("span.clamp", {}, withCode(why)),
    facts(status, timingOf(schedule), schedule.repository),
  );
}

/** @param {Schedule} schedule */
function showSchedule(schedule) {
  const { id, node, title, by, paused, held_up, last_clone: last, stale } = schedule;
  const [label, tone, , why] = standingOf(schedule);
  const after = held_up && " It starts by itself once that is over.";
  const resume = () => changeSchedule(schedule, "schedule", "Resume", "resumed it");
  const remove = () =>
    showSheet(() => ({
      title: "Remove this schedule?",
      body: [
        h("p.title", {}, title),
        h("p", {}, "It starts no more clones. One that it has started goes on."),
        sheetButtons(`remove ${id}`, ".danger", "Remove it", () =>
          changeSchedule(schedule, "stop", "Remove", "removed it"),
        ),
      ],
    }));
  const openLast = () => go({ name: "clone", id: last ?? "", node });
  const caution =
    "Resuming makes it yours. Only its title shows here, and not its whole task, so remove it " +
    "unless you know what it does.";
  showSheet(() => ({
    title,
    body: [
      note(tone, h("strong", {}, `${label}. `), why && withCode(why), why && after),
      factList({
        When: timingOf(schedule),
        "Time zone": schedule.timezone,
        Repository: `${schedule.repository} on ${node}`,
        "Made by": by,
      }),
      last && button(".action", openLast, "Its last clone"),
      paused === "revoked" && !stale && h("p", {}, caution),
      !stale &&
        guarded(
          id,
          writeButton("", undefined, "Remove", remove, { guard: id }),
          paused && writeButton(".primary", undefined, "Resume", resume, { guard: id }),
        ),
    ],
  }));
}

/** @param {Schedule} schedule @param {string} operation @param {string} label @param {string} told */
function changeSchedule({ id, node, title }, operation, label, told) {
  const done = () => `${label}d “${title}”.`;
  act({ subject: id, args: { operation, id, node }, label, told, done });
}

/** The start form's arguments of `schedule`, or null for a start now. An unfinished `when` is "". */
function chosenTiming() {
  const how = draftOf("start when");
  const typed = draftOf(`start when ${how}`).trim();
  const [hour, minute] = (draftOf("start time") || USUAL_TIME).split(":").map(Number);
  const timezone = draftOf("start timezone").trim() || ownTimezone();
  return how ? { when: DAYS.has(how) ? `${minute} ${hour} * * ${how}` : typed, timezone } : null;
}

function ownTimezone() {
  return Intl.DateTimeFormat().resolvedOptions().timeZone;
}

function timingFields() {
  const how = draftOf("start when");
  /** @type {[string, string][]} */
  const options = [["", "Now"], ["once", "Once, later"], ...DAYS, ["cron", "By a cron expression"]];
  const plain = { autocapitalize: "off", autocorrect: false, spellcheck: false, maxlength: 200 };
  const time = { type: "time", value: draftOf("start time") || USUAL_TIME };
  const cron = { ...plain, placeholder: "0 3 * * 1-5" };
  const zone = { ...plain, placeholder: ownTimezone() };
  return [
    formField(
      "When",
      picker("When", options, how, (each) => setDraft("start when", each)),
      DAYS.has(how) && draftField("start time", "Time", time, "input"),
      how === "once" && draftField("start when once", "Time", { type: "datetime-local" }, "input"),
      how === "cron" && draftField("start when cron", "Cron expression", cron, "input.mono"),
    ),
    how && formField("Time zone", draftField("start timezone", "Time zone", zone, "input")),
  ];
}
