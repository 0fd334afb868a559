// The form that starts a task.

/** @type {[string, string, string][]} */
const KINDS = [
  ["", "Change", "It edits the code, on a branch of its own."],
  ["plan", "Plan first", "It proposes a plan, and edits only once you approve."],
  ["question", "Question", "It only reads, and answers."],
];
const MOST_ENTRANTS = 4;

function openStart() {
  go({ name: "start", filter: {} });
}

/** @param {string} label @param {Child[]} content */
function formField(label, ...content) {
  return h(".field", {}, h("h2", {}, label), content);
}

/** @param {Place} place @returns {ScreenParts} */
function startScreen(place) {
  const top = topBar("New task");
  const nodes = state.listings.get(listingKey(place))?.nodes.filter(({ online }) => online);
  const repositories = [...new Set(nodes?.flatMap((node) => node.repositories))].sort();
  if (!nodes) {
    return { top, body: !state.trouble && loading() };
  }
  /** A choice that is no longer offered does not count. @param {string} name @param {string[]} offered */
  const chosen = (name, offered) =>
    chosenIn(`start ${name}`).filter((each) => offered.includes(each));
  const [repository = repositories[0]] = chosen("repository", repositories);
  if (!repository) {
    const advice = "Wake its machine, or run `shadowclone-hub repo add PATH` on one.";
    return { top, body: emptiness("No repository is online", h("p", {}, withCode(advice))) };
  }
  const holders = nodes.filter((node) => node.repositories.includes(repository));
  const [node] = chosen(
    "node",
    holders.map(({ name }) => name),
  );
  const offered = [
    ...new Set(holders.filter(({ name }) => !node || name === node).flatMap((each) => each.agents)),
  ];
  const agents = chosen("agents", offered);
  const isRace = agents.length > 1;
  const typed = (/** @type {string} */ name) => draftOf(`start ${name}`).trim() || undefined;
  const args = {
    operation: "start",
    repository,
    node,
    ...Object.fromEntries(["task", "title", "kind", "base"].map((name) => [name, typed(name)])),
    ...(isRace ? { agents } : { agent: agents[0], model: typed("model") }),
  };
  /** @param {string} name @param {string} label @param {[string, string][]} options @param {string} value */
  const choice = (name, label, options, value) =>
    formField(
      label,
      picker(label, options, value, (each) => setDraft(`start ${name}`, each)),
    );
  /** @param {string} name @param {string} label @param {string} placeholder */
  const line = (name, label, placeholder) =>
    formField(
      label,
      draftField(
        `start ${name}`,
        label,
        { placeholder, maxlength: 120, autocapitalize: "off" },
        "input",
      ),
    );
  const pair = (/** @type {string} */ name) => /** @type {[string, string]} */ ([name, name]);
  const kind = draftOf("start kind");
  const body = [
    choice("repository", "Repository", repositories.map(pair), repository),
    formField(
      "Task",
      draftField(
        "start task",
        "Task",
        { placeholder: "Say all that the agent must know" },
        "textarea.roomy",
      ),
    ),
    formField(
      "Kind",
      h(
        ".chips",
        {},
        KINDS.map(([name, label]) =>
          chip(label, name === kind, () => setDraft("start kind", name)),
        ),
      ),
      h("p.soft", {}, KINDS.find(([name]) => name === kind)?.[2]),
    ),
    offered.length > 1 &&
      formField(
        "Agent",
        h(
          ".chips",
          {},
          offered.map((name) =>
            chip(name, agents.includes(name), () => toggleChoice("start agents", name)),
          ),
        ),
        h(
          "p.soft",
          {},
          `With none chosen, it is the repository's own. Choose 2 to ${MOST_ENTRANTS} for a race.`,
        ),
      ),
    h(
      "details",
      {},
      h("summary", {}, "More options"),
      h(
        ".view",
        {},
        line("title", "Title", "From the task"),
        line("base", "Base", "The default branch"),
        !isRace && line("model", "Model", "The agent's own"),
        holders.length > 1 &&
          choice(
            "node",
            "Machine",
            [["", "Any"], ...holders.map(({ name }) => pair(name))],
            node ?? "",
          ),
      ),
    ),
  ];
  const ready = Boolean(typed("task"));
  return {
    top,
    body,
    bottom: writeButton(
      ".primary",
      undefined,
      isRace ? "Start the race" : "Start",
      () => startTask(args),
      { ready },
    ),
  };
}

/** @param {Arguments} args */
function startTask(args) {
  const task = draftOf("start task");
  /** @param {Written} written */
  const after = ({ clone }) => {
    for (const name of ["title", "base", "kind", "model", "agents"]) {
      state.drafts.delete(`start ${name}`);
    }
    clearSent("start task", task);
    if (here()?.name === "start") {
      const { id, node, group } = clone;
      goInstead(group ? { name: "race", filter: { search: group } } : { name: "clone", id, node });
    }
  };
  act({
    subject: "start",
    label: "Start",
    args,
    told: "started it",
    done: () => "Started.",
    after,
  });
}
