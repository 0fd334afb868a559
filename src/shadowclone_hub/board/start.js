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
  // One whose machine has gone stays chosen, so that the task goes to no other.
  const repository = draftOf("start repository") || repositories[0];
  if (!repository) {
    const advice = "Wake its machine, or run `shadowclone-hub repo add PATH` on one.";
    return { top, body: emptiness("No repository is online", h("p", {}, withCode(advice))) };
  }
  state.drafts.set("start repository", repository);
  const holders = nodes.filter((node) => node.repositories.includes(repository));
  const node = draftOf(`start node of ${repository}`) || undefined;
  const machines = [...new Set([...holders.map(({ name }) => name), ...(node ? [node] : [])])];
  const isOnline = holders.some(({ name }) => !node || name === node);
  const offered = [
    ...new Set(holders.filter(({ name }) => !node || name === node).flatMap((each) => each.agents)),
  ];
  const agents = chosen("agents", offered);
  const isRace = agents.length > 1;
  const typed = (/** @type {string} */ name) => draftOf(`start ${name}`).trim() || undefined;
  const kind = draftOf("start kind");
  const timing = chosenTiming();
  const publishes = kind !== "question" && Boolean(draftOf("start publish"));
  const args = {
    operation: timing ? "schedule" : "start",
    ...timing,
    publish: publishes || undefined,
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
  const publish = () => toggleChoice("start publish", "yes");
  const exposure = "It is pushed before you have read it, and its code runs in your CI.";
  const body = [
    choice(
      "repository",
      "Repository",
      [...new Set([...repositories, repository])].map(pair),
      repository,
    ),
    !isOnline && note("warn", `${node ?? "Its machine"} is offline. Wake it, or choose another.`),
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
    timingFields(),
    kind !== "question" &&
      h(
        ".rows",
        {},
        checkRow(publishes, publish, "Publish when it is done", h("span.soft", {}, exposure)),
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
        (machines.length > 1 || node) &&
          choice(
            `node of ${repository}`,
            "Machine",
            [["", "Any"], ...machines.map(pair)],
            node ?? "",
          ),
      ),
    ),
  ];
  const ready = Boolean(typed("task")) && isOnline && timing?.when !== "";
  const verb = timing ? "Schedule" : "Start";
  return {
    top,
    body,
    bottom: writeButton(
      ".primary",
      undefined,
      isRace ? `${verb} the race` : verb,
      () => startTask(args, verb),
      { ready },
    ),
  };
}

/** @param {Arguments} args @param {string} label */
function startTask(args, label) {
  const task = draftOf("start task");
  /** @param {Written} written */
  const after = ({ clone }) => {
    for (const name of ["title", "base", "kind", "model", "agents", "publish", "when"]) {
      state.drafts.delete(`start ${name}`);
    }
    clearSent("start task", task);
    if (here()?.name === "start" && !clone) {
      goBack();
    } else if (here()?.name === "start" && clone) {
      const { id, node, group } = clone;
      goInstead(group ? { name: "race", filter: { search: group } } : { name: "clone", id, node });
    }
  };
  act({
    subject: "start",
    label,
    args,
    told: args.when ? "made it" : "started it",
    done: ({ clone }) => (clone ? "Started." : "Scheduled."),
    after,
  });
}
