// What the owner can do to a clone, apart from answering it and sending it a message.

/**
 * Each action that makes sense now, the likeliest first.
 * @param {Clone} clone
 * @returns {Action[]}
 */
function actionsOf(clone) {
  const isReviewable = Boolean(clone.changes?.files) && clone.kind !== "review" && !clone.stale;
  const stopping =
    hasEnded(clone) && !clone.resume_at && isPreviewLive(clone) ? "End the preview" : "Stop";
  /** @type {[boolean, string, IconName, (clone: Clone) => void][]} */
  const all = [
    [allows(clone, "merge"), "Merge", "merge", askToMerge],
    [allows(clone, "publish"), "Publish", "upload", askToPublish],
    [allows(clone, "preview"), "Preview", "window", startPreview],
    [allows(clone, "stop"), stopping, "stop", askToStop],
    [isReviewable, "Ask for a review", "eye", askForReview],
    [allows(clone, "run"), "Run a command", "terminal", askToRun],
    [allows(clone, "undo"), "Undo the last turn", "undo", askToUndo],
    [allows(clone, "send"), "Rename", "pencil", askForTitle],
    [allows(clone, "archive"), "Archive", "archive", archive],
    [allows(clone, "archive"), "Discard its work", "bin", discard],
  ];
  return all
    .filter(([applies]) => applies)
    .map(([, label, mark, begin]) => ({
      label,
      mark,
      begin: () => begin(clone),
      isGrave: mark === "bin",
    }));
}

/** @param {Clone} clone */
function isPreviewLive({ preview }) {
  return ["waiting", "starting", "running"].includes(preview?.state ?? "");
}

/** @param {string} title @param {string} words @param {string} classes @param {string} yes @param {Deed} deed */
function askFirst(title, words, classes, yes, deed) {
  showSheet(() => ({
    title,
    body: [h("p", {}, words), sheetButtons(title, classes, yes, () => act(deed))],
  }));
}

/** @param {Clone} clone */
function askToStop(clone) {
  const words = { label: "Stop", done: "Stopped.", told: "stopped it" };
  const effect = "Its work is saved, any preview ends, and a message makes it go on.";
  askFirst(
    "Stop this clone?",
    effect,
    ".danger",
    "Stop it",
    plainDeed(clone, { operation: "stop" }, words),
  );
}

/** @param {Clone} clone */
function askToMerge(clone) {
  const deed = plainDeed(
    clone,
    { operation: "merge", commit: clone.commit },
    { label: "Merge", done: "", told: "asked to merge it" },
  );
  deed.done = (written) => (written.clone?.merged ? "Merged." : "Not merged yet.");
  deed.seen = workOf(clone);
  const effect =
    "Any check must first pass on the result, and so must a pull request's CI. Merged work " +
    "becomes yours, and cannot be undone from here.";
  askFirst(`Merge into ${clone.base?.ref ?? "its base"}?`, effect, ".primary", "Merge it", deed);
}

/** @param {Clone} clone */
function askToPublish(clone) {
  const key = `squash ${clone.id}`;
  const publish = () => {
    const isSquashed = Boolean(draftOf(key)) || undefined;
    const args = { operation: "publish", commit: clone.commit, squash: isSquashed };
    const deed = plainDeed(clone, args, {
      label: "Publish",
      done: "Published.",
      told: "published it",
    });
    act({ ...deed, seen: workOf(clone), after: () => state.drafts.delete(key) });
  };
  const squash = () => toggleChoice(key, "yes");
  showSheet(() => ({
    title: "Publish this work?",
    body: [
      h(
        "p",
        {},
        "Its branch is pushed, with a draft pull request on GitHub. Its code then runs in your CI.",
      ),
      h(".rows", {}, checkRow(Boolean(draftOf(key)), squash, "Squash its new commits into one")),
      sheetButtons("publish", ".primary", "Publish it", publish),
    ],
  }));
}

/** @param {Clone} clone @param {number} [turn] to whose end it goes */
function askToUndo(clone, turn) {
  const target = turn === 0 ? "the start" : `the end of turn ${turn}`;
  const title = turn === undefined ? "Undo the last turn?" : `Go to ${target}?`;
  const told = turn === undefined ? "undid its last turn" : `took it to ${target}`;
  const args = { operation: "undo", commit: clone.commit, turn };
  const deed = plainDeed(clone, args, { label: "Undo", done: "", told });
  deed.done = ({ clone: after }) =>
    after && isBusy(after) ? "It is being put back." : "It is put back.";
  deed.seen = workOf(clone);
  const effect =
    "Its files, its branch and its conversation go back to how they were then. Undone turns are " +
    "kept, so you can go forward again under Turns.";
  askFirst(title, effect, ".primary", "Go there", deed);
}

/** @param {Clone} clone */
function askToRun(clone) {
  const key = `command ${clone.id}`;
  const run = () => {
    const args = { operation: "run", command: draftOf(key).trim() || undefined };
    const words = {
      label: "Run",
      done: "Its output shows under Overview.",
      told: "ran a command on its work",
    };
    act(plainDeed(clone, args, words));
  };
  const asTyped = { autocapitalize: "off", autocorrect: false, spellcheck: false, maxlength: 4000 };
  const takesCommands = clone.mode !== "ask";
  showSheet(() => ({
    title: "Run a command",
    body: [
      h("p", {}, "It runs on the clone's work, with no model, and what it changes is undone."),
      takesCommands
        ? draftField(key, "A command, or nothing for the check", asTyped, "textarea.mono")
        : h("p.soft", {}, "Only the check can be run here, since the mode ask has no sandbox."),
      sheetButtons("run", ".primary", draftOf(key).trim() ? "Run it" : "Run the check", run),
    ],
  }));
}

/** @param {Clone} clone */
function askForTitle(clone) {
  const key = `title ${clone.id}`;
  state.drafts.set(key, clone.title);
  const rename = () => {
    const args = { operation: "send", title: draftOf(key).trim() };
    const deed = plainDeed(clone, args, { label: "Rename", done: "Renamed.", told: "renamed it" });
    act({ ...deed, subject: key });
  };
  showSheet(() => ({
    title: "Rename",
    body: [
      draftField(key, "Title", { maxlength: 120 }, "input"),
      sheetButtons("rename", ".primary", "Save", rename, Boolean(draftOf(key).trim())),
    ],
  }));
}

/** @param {Clone} clone */
function askForReview(clone) {
  const key = `review ${clone.id}`;
  const review = () => {
    const task = draftOf(key).trim() || undefined;
    const args = { operation: "start", id: undefined, kind: "review", from: clone.id, task };
    const told = `started it, as a review of ${clone.id}`;
    const deed = plainDeed(clone, args, { label: "Review", done: "The review has started.", told });
    /** @param {Written} written */
    const after = (written) => {
      state.drafts.delete(key);
      here()?.id === clone.id && written.clone && openClone(written.clone);
    };
    act({ ...deed, after });
  };
  showSheet(() => ({
    title: "Ask for a review",
    body: [
      h("p", {}, "A new clone reads and tests this work, with another agent if there is one."),
      draftField(key, "What to look at (optional)"),
      sheetButtons("review", ".primary", "Start the review", review),
    ],
  }));
}

/** @param {Clone} clone */
function archive(clone) {
  const words = {
    label: "Archive",
    done: "Archived. A message brings it back.",
    told: "archived it",
  };
  act(plainDeed(clone, { operation: "archive" }, words));
}

/** The node names what would be lost, and the owner confirms that. @param {Clone} clone */
function discard(clone) {
  const words = {
    label: "Discard its work",
    done: "Its work is thrown away.",
    told: "discarded its work",
  };
  act(plainDeed(clone, { operation: "archive", discard: true }, words));
}

/** A browser opens a tab only straight after a tap, so that takes another. @param {Clone} clone */
function startPreview(clone) {
  const words = {
    label: "Preview",
    done: "Its preview can be opened under Overview.",
    told: "asked for a preview",
  };
  /** @param {Written} written */
  const after = ({ url, expires_at }) =>
    url && state.previews.set(clone.id, { url, until: Date.parse(expires_at ?? "") });
  act({ ...plainDeed(clone, { operation: "preview" }, words), after });
}

/** Open a link, and show its address if that fails. @param {Clone} clone @param {string} url @returns {Promise<boolean>} */
async function openLink(clone, url) {
  const isOpen = /^https?:\/\//.test(url) && (await host.openLink(url));
  if (!isOpen) {
    const deed = plainDeed(clone, { operation: "open" }, { label: "Open", done: "", told: "" });
    const text = `It did not open from here. Copy its address into a browser: ${url}`;
    state.outcomes.set(deed.subject, { deed, tone: "warn", text });
    drawNews();
  }
  return isOpen;
}
