// The owner's own sessions at the desk, which the board only reads.

/** @type {Map<string, [string, string, IconName]>} */
const SESSION_STATES = new Map([
  ["working", ["Working", "busy", "working"]],
  ["waiting", ["Waits at the desk", "warn", "asking"]],
  ["idle", ["Idle", "good", "terminal"]],
  ["closed", ["Closed", "quiet", "stop"]],
]);

/** @param {Session} session @returns {[string, string, IconName]} */
function sessionStatus(session) {
  return SESSION_STATES.get(session.state) ?? [session.state, "quiet", "clock"];
}

/** Each node is asked for them, so they are read only on a screen of their own. */
function sessionsEntry() {
  const open = () => go({ name: "sessions" });
  return h(".rows", {}, titledRow(open, "sessions", icon("terminal", "quiet"), "Desk sessions"));
}

/** @param {Session} session */
function sessionRow(session) {
  const { id, node, title, agent, repository, updated_at } = session;
  const [label, tone, mark] = sessionStatus(session);
  const status = h("span.status", { "data-tone": tone }, label);
  const about = facts(status, repository, `${agent} on ${node}`, when(updated_at));
  const open = () => go({ name: "session", filter: { id, node } });
  return titledRow(open, `${node} ${id}`, icon(mark, tone), title, about);
}

/** A card in a chat has no Back. */
function wayToClones() {
  const all = () => go({ name: "board", filter: {} });
  return state.trail.length === 1 && button(".action", all, "All clones");
}

/** @param {Place} place @returns {ScreenParts} */
function sessionsScreen(place) {
  const { sessions, remark } = state.desk.get(listingKey(place)) ?? {};
  const advice = "A repository shows those of the last week once you run";
  const shown =
    state.trail.length > 1 || fillsWindow() ? sessions : sessions?.slice(0, INLINE_ROWS);
  const more = (sessions?.length ?? 0) - (shown?.length ?? 0);
  return {
    top: topBar("Desk sessions"),
    body: [
      remark && note("warn", withCode(remark)),
      shown ? h(".rows", {}, shown.map(sessionRow)) : !state.trouble && loading(),
      sessions?.length === 0 &&
        emptiness(
          "No desk sessions",
          h("p", {}, advice),
          h("code", {}, "shadowclone-hub repo add PATH --sessions"),
        ),
      more > 0 && button(".action", () => go({ ...place }), `Show ${more} more`),
      wayToClones(),
    ],
  };
}

/** @param {Place} place @returns {ScreenParts} */
function sessionScreen(place) {
  const { session, messages = [] } = state.desk.get(listingKey(place)) ?? {};
  const top = topBar(session?.repository ?? "Desk session");
  if (!session) {
    return { top, body: [!state.trouble && loading(), wayToClones()] };
  }
  const [label, tone, mark] = sessionStatus(session);
  const about = facts(`${session.agent} on ${session.node}`, when(session.updated_at));
  const rows = messages.map(({ by, text }) => {
    const isOwn = by === "owner";
    const words = isOwn ? h("p.prose", {}, text) : markdown(text);
    return h(".row", {}, h(".grow", {}, facts(isOwn ? "You" : session.agent), words));
  });
  const isRoomy = state.trail.length > 1 || fillsWindow();
  return {
    top,
    body: [
      h(
        ".heading",
        {},
        h("h1", {}, session.title),
        h(".chips", {}, pill(tone, icon(mark), label), about),
      ),
      session.state === "waiting" && note("warn", "It can be answered only at the desk."),
      isRoomy
        ? rowsSection("Last messages", null, rows)
        : button(".action", () => go({ ...place }), "Its last messages"),
      wayToClones(),
    ],
  };
}
