// The next message to a clone: its words, its photos and its comments on lines.

const MOST_COMMENTS = 50;

/** @param {string} id of a clone */
function commentsFor(id) {
  return state.comments.get(id) ?? [];
}

/** @param {string} id @param {LineComment[]} comments */
function addComments(id, comments) {
  const known = new Set(commentsFor(id).map((each) => JSON.stringify(each)));
  state.comments.set(id, [
    ...commentsFor(id),
    ...comments.filter((each) => !known.has(JSON.stringify(each))),
  ]);
}

/** @param {string} id @param {LineComment[]} comments */
function dropComments(id, comments) {
  const gone = new Set(comments.map((each) => JSON.stringify(each)));
  state.comments.set(
    id,
    commentsFor(id).filter((each) => !gone.has(JSON.stringify(each))),
  );
  draw();
}

/** @param {Clone} clone */
function send(clone) {
  const photos = photosOf(clone);
  const comments = commentsFor(clone.id).slice(0, MOST_COMMENTS);
  const draft = draftOf(clone.id);
  const args = {
    operation: "send",
    text: draft.trim() || (comments.length ? undefined : "Look at what I attached."),
    comments: comments.length
      ? comments.map(({ path, line, text }) => ({ path, line, text }))
      : undefined,
    kind: draftOf(`kind ${clone.id}`) || undefined,
  };
  const extras = [
    photos.length > 0 && counted(photos.length, "photo"),
    comments.length > 0 && counted(comments.length, "comment"),
  ].filter(Boolean);
  act({
    clone,
    args,
    subject: `${clone.id} send`,
    label: "Send",
    told: `sent a message${extras.length ? ` with ${extras.join(" and ")}` : ""}`,
    done: () => "Message sent.",
    // The same words with another photo are another message.
    occasion: (state.photos.get(clone.id) ?? []).map(({ name }) => name).join(),
    async before() {
      for (const photo of photos) {
        await upload(clone, photo);
      }
    },
    after() {
      state.drafts.delete(`kind ${clone.id}`);
      forgetPhotos(clone, photos);
      dropComments(clone.id, comments);
      clearSent(clone.id, draft);
    },
  });
}

/** @param {string} id of the clone @param {LineComment} comment @param {Child} [heading] */
function pendingComment(id, comment, heading = "Goes with your next message") {
  const words = h("span.grow", {}, h("span.soft", {}, heading), h("span.prose", {}, comment.text));
  return h(
    ".row.pending",
    {},
    words,
    iconButton("bin", "Remove the comment", () => dropComments(id, [comment])),
  );
}

/** @param {{path: string, line: number | null}} spot */
function spotName({ path, line }) {
  return line ? `${path}:${line}` : path;
}

/** @param {Clone} clone */
function showComments({ id }) {
  showSheet(() => ({
    title: "Comments for your next message",
    body: [
      h(
        ".rows",
        {},
        commentsFor(id).map((each) => pendingComment(id, each, h("code", {}, spotName(each)))),
      ),
      commentsFor(id).length > MOST_COMMENTS &&
        h("p.soft", {}, `A message takes the first ${MOST_COMMENTS}.`),
    ],
  }));
}

/** @param {Clone} clone */
function composer(clone) {
  const { id } = clone;
  const photos = photosOf(clone);
  const comments = commentsFor(id);
  const thumbnails = photos.map((photo) =>
    h(
      ".thumbnail",
      { key: photo.name },
      photo.url ? h("img", { src: photo.url, alt: "Your photo" }) : h("span", {}, photo.name),
      writeButton(".bare", clone, "Remove the photo", () => removePhoto(clone, photo), {
        mark: "cross",
      }),
    ),
  );
  /** @param {Typed} event */
  const onchange = ({ target }) => {
    addPhotos(clone, [...(target.files ?? [])]);
    target.value = "";
  };
  const input = h("input", {
    type: "file",
    accept: "image/*",
    "aria-label": "Add a photo",
    onchange,
  });
  const ready = photos.length + comments.length > 0 || Boolean(draftOf(id).trim());
  const kind = `kind ${id}`;
  const onlyReads = clone.kind === "question" || clone.kind === "plan";
  const extras = [
    comments.length > 0 &&
      button(
        ".chip",
        () => showComments(clone),
        icon("comment"),
        counted(comments.length, "comment"),
      ),
    onlyReads &&
      ready &&
      chip("Let it change files", Boolean(draftOf(kind)), () => toggleChoice(kind, "change")),
    ...thumbnails,
  ];
  return h(
    ".composer",
    { key: id },
    extras.some(Boolean) && h(".chips", {}, extras),
    h(
      ".line-up",
      {},
      h("label.round", {}, icon("photo"), input),
      draftField(id, "Message", { rows: 1 }),
      writeButton(".primary.bare", clone, "Send", () => send(clone), { ready, mark: "send" }),
    ),
  );
}
