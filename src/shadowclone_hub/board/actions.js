// What the owner can do. A host asks no approval for these calls, so each needs a deliberate tap.

const SETTLE_MS = 700;
const LONGEST_SIDE = 1568;
const MOST_PHOTOS = 10;
// Base64 characters: a multiple of 4, and far below the hub's limit for a request.
const PART_LENGTH = 128_000;

function canAct() {
  return !state.running && performance.now() >= state.settledAt;
}

function settle() {
  state.settledAt = performance.now() + SETTLE_MS;
  setTimeout(draw, SETTLE_MS + 20);
}

/**
 * @param {Clone} clone
 * @param {string} key which button this is
 * @param {{done: string, deed: string}} words for the owner, and for the model
 * @param {() => Promise<string>} work
 */
async function act(clone, key, { done, deed }, work) {
  if (!canAct()) {
    return;
  }
  Object.assign(state, { running: key, confirming: "", outcome: null });
  draw();
  try {
    const warning = await work();
    state.outcome = { id: clone.id, at: key, text: `${done} ${warning}`, failed: false };
    host.tellModel?.(`Clone ${clone.id}: ${deed}.`);
  } catch (error) {
    const unsure = error instanceof Refused && error.mayHaveRun;
    const text = unsure
      ? "No answer came, so this may or may not have happened. Tap again: it will not run twice."
      : messageOf(error);
    state.outcome = { id: clone.id, at: key, text, failed: true };
  }
  state.wroteAt = Date.now();
  await refreshNow();
  endNap();
  state.running = "";
  settle();
  draw();
}

/** @type {Map<string, {done: string, deed: string}>} by a question's kind and its answer */
const VERDICTS = new Map([
  ["permission allow", { done: "Allowed.", deed: "allowed the permission" }],
  ["permission always", { done: "Allowed from now on.", deed: "always allowed the permission" }],
  ["permission deny", { done: "Denied.", deed: "denied the permission" }],
  ["plan approve", { done: "Approved. It starts the work.", deed: "approved the plan" }],
]);

/** @param {Clone} clone @param {Question} question @param {string} text @param {string} key */
function answer(clone, question, text, key) {
  const { done, deed } = VERDICTS.get(`${question.kind} ${text}`) ?? {
    done: "Answer sent.",
    deed: question.kind === "plan" ? "replied to the plan" : "answered the question",
  };
  return act(clone, key, { done, deed: `${deed} ${question.id}` }, async () => {
    const warning = await writeTo(clone, "answer", { question: question.id, text });
    state.drafts.delete(question.id);
    return warning;
  });
}

/** @param {Clone} clone @param {string} key */
function send(clone, key) {
  const photos = state.photos.get(clone.id) ?? [];
  const draft = state.drafts.get(clone.id) ?? "";
  const text = draft.trim() || "Look at what I attached.";
  const deed = `sent a message${photos.length ? ` with ${counted(photos.length, "photo")}` : ""}`;
  return act(clone, key, { done: "Message sent.", deed }, async () => {
    for (const photo of photos.filter((each) => !each.attached)) {
      await attach(clone, photo);
    }
    const warning = await writeTo(clone, "send", { text });
    // What was typed or picked meanwhile is for the next message.
    const typed = state.drafts.get(clone.id) ?? "";
    const unsent = state.photos.get(clone.id)?.filter((photo) => !photos.includes(photo));
    state.drafts.set(clone.id, typed.startsWith(draft) ? typed.slice(draft.length) : typed);
    state.photos.set(clone.id, unsent ?? []);
    return warning;
  });
}

/** @param {Clone} clone @param {Photo} photo */
async function attach(clone, photo) {
  const base64 = photo.url.slice(photo.url.indexOf(",") + 1);
  const size = atob(base64).length;
  for (let start = 0; start < base64.length; start += PART_LENGTH) {
    const data = base64.slice(start, start + PART_LENGTH);
    await writeTo(clone, "attach", { name: photo.name, data, offset: (start / 4) * 3, size });
  }
  photo.attached = true;
}

/** @param {Clone} clone @param {File[]} files */
async function addPhotos(clone, files) {
  state.outcome = null;
  for (const file of files) {
    const url = await asSmallJpeg(file).catch(() => null);
    const photos = state.photos.get(clone.id) ?? [];
    if (url && photos.length < MOST_PHOTOS) {
      const photo = { name: `photo-${randomHex(4)}.jpg`, url, attached: false };
      state.photos.set(clone.id, [...photos, photo]);
    } else {
      const text = url
        ? `A message takes ${MOST_PHOTOS} photos at most. Send these first.`
        : "That file is not a picture that this browser can read. Pick a JPEG or a PNG.";
      state.outcome = { id: clone.id, at: "send", text, failed: true };
    }
  }
  draw();
}

/** Drawing it anew also drops a photo's location. @param {File} file */
async function asSmallJpeg(file) {
  const picture = await createImageBitmap(file);
  const scale = Math.min(1, LONGEST_SIDE / Math.max(picture.width, picture.height));
  const canvas = document.createElement("canvas");
  canvas.width = Math.max(1, Math.round(picture.width * scale));
  canvas.height = Math.max(1, Math.round(picture.height * scale));
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.fillStyle = "white"; // a JPEG would show black where a picture is clear
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.imageSmoothingQuality = "high";
  pen.drawImage(picture, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL("image/jpeg", 0.85);
}

/** @param {number} count @param {string} noun */
function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
