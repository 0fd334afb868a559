// One clone's screens: its own, that of one of its files, and its small card in a chat.

/** @type {Map<string, [string, (clone: Clone, place: Place) => Child]>} */
const TABS = new Map([
  ["", ["Overview", overviewTab]],
  ["changes", ["Changes", changesTab]],
  ["turns", ["Turns", turnsTab]],
  ["files", ["Files", (clone, place) => contentAt(clone, place)]],
  ["log", ["Log", logTab]],
]);
/** The tab that has what a model asked for, by its view. */
const TAB_OF_VIEW = new Map([
  ["diff", "changes"],
  ["changes", "changes"],
  ["turns", "turns"],
  ["file", "files"],
  ["log", "log"],
]);

/** @param {Clone} clone */
function cloneHeading(clone) {
  const about = facts(kindOf(clone), workerAndNode(clone), timeOf(clone));
  return h(".heading", {}, h("h1", {}, clone.title), h(".chips", {}, statusPill(clone), about));
}

/** @param {Clone} clone @param {string} present */
function tabBar(clone, present) {
  const counts = new Map([
    ["", clone.questions.length],
    ["changes", clone.changes?.files ?? 0],
  ]);
  const tabs = [...TABS].map(([name, [label]]) => {
    const count = counts.get(name) ?? 0;
    const props = {
      type: "button",
      role: "tab",
      "aria-selected": name === present,
      onclick: () => showTab(name),
    };
    return h(
      "button",
      props,
      label,
      count > 0 && h("span.count", { "data-tone": name ? undefined : "warn" }, String(count)),
    );
  });
  return h("nav", { role: "tablist" }, tabs);
}

/** @param {Place} place @returns {ScreenParts} */
function cloneScreen(place) {
  const [clone] = clonesOf(place);
  if (!clone) {
    return { top: topBar(""), body: !state.trouble && loading() };
  }
  const tab = clone.stale ? "" : (place.tab ?? "");
  const actions = actionsOf(clone);
  const menu =
    actions.length > 0 && iconButton("more", "More actions", () => showMenu(clone.title, actions));
  const show = TABS.get(tab)?.[1] ?? overviewTab;
  return {
    top: [topBar(tab ? clone.title : clone.repository, menu), !clone.stale && tabBar(clone, tab)],
    body: [
      !tab && cloneHeading(clone),
      offlineNote(clone),
      h(".view", { key: tab, role: "tabpanel" }, show(clone, place)),
    ],
    bottom: allows(clone, "send") && composer(clone),
  };
}

/** @param {Place} place @returns {ScreenParts} */
function fileScreen(place) {
  const [clone] = clonesOf(place);
  const { path = "", turn } = place;
  const isSent = clone?.messages?.some(({ pictures }) => pictures.includes(path));
  const name = [
    h("h1.path", {}, isSent ? "Your photo" : path),
    Boolean(turn) && facts(`As turn ${turn} left it`),
  ];
  return {
    top: topBar(clone?.title),
    body: [
      h(".heading", {}, name),
      clone ? offlineNote(clone) || contentAt(clone, place, path) : !state.trouble && loading(),
    ],
    bottom: clone && allows(clone, "send") && composer(clone),
  };
}

/** @param {Place} place @returns {ScreenParts} */
function cardScreen(place) {
  const [clone] = clonesOf(place);
  const { view = "", path, since, turn } = place;
  const all = button(".action", () => go({ name: "board", filter: {} }), "All clones");
  if (!clone) {
    return { body: state.trouble ? all : loading() };
  }
  const isOfFile = view === "file" && path;
  const open = () =>
    isOfFile
      ? openFile(clone, path, turn)
      : openClone(clone, { tab: TAB_OF_VIEW.get(view), since, turn });
  // Some chats hide a result's picture from the user, so the card shows it.
  const picture = isOfFile && viewOf(clone, { view, path, turn }, clone.updated_at).page?.picture;
  return {
    body: [
      cloneHeading(clone),
      facts(clone.repository, checkWords(clone), lineCounts(clone.changes)),
      offlineNote(clone),
      isLive(clone) && h(".grow", {}, progressLine(clone)),
      questionCards(clone, false),
      clone.questions.length > 1 && h("p.soft", {}, `It has ${clone.questions.length} questions.`),
      remarksOn(clone),
      picture
        ? h("img.picture.small", { src: picture, alt: path })
        : hasEnded(clone) && clone.outcome && h("p", {}, withCode(clone.outcome)),
      h(".actions", {}, all, button(".action", open, "Open")),
      state.paused && h("p.soft", {}, "Paused. Tap to refresh."),
    ],
  };
}
