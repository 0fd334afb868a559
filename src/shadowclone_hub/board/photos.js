// The photos that go with a clone's next message.

const LONGEST_SIDE = 1568;
const MOST_PHOTOS = 10;
const MOST_PHOTO_BYTES = 10 * 1024 * 1024;
// Base64 characters: a multiple of 4, and far below the hub's limit for a request.
const PART_LENGTH = 128_000;

/** Those picked here, and any file that waits on the node. @param {Clone} clone @returns {Photo[]} */
function photosOf(clone) {
  const picked = state.photos.get(clone.id) ?? [];
  const others = (clone.attached ?? []).filter(
    (name) => !picked.some((each) => each.name === name),
  );
  return [...others.map((name) => ({ name, isOnNode: true })), ...picked];
}

/** @param {Clone} clone @param {Photo[]} photos */
function forgetPhotos({ id }, photos) {
  const stays = (/** @type {string} */ name) => !photos.some((each) => each.name === name);
  state.photos.set(id, state.photos.get(id)?.filter(({ name }) => stays(name)) ?? []);
  const known = state.clones.get(id);
  if (known) {
    known.attached = known.attached?.filter(stays) ?? [];
  }
}

/** @param {Clone} clone @param {Photo} photo */
async function upload({ id, node }, photo) {
  const url = photo.url ?? photo.original;
  if (!url || photo.isWhole) {
    return;
  }
  const base64 = url.slice(url.indexOf(",") + 1);
  const file = { operation: "attach", id, node, name: photo.name, size: atob(base64).length };
  photo.isOnNode = true;
  for (let start = 0; start < base64.length; start += PART_LENGTH) {
    await write({
      ...file,
      data: base64.slice(start, start + PART_LENGTH),
      offset: (start / 4) * 3,
    });
  }
  photo.isWhole = true;
}

/** @param {Clone} clone @param {Photo} photo */
function removePhoto(clone, photo) {
  const after = () => forgetPhotos(clone, [photo]);
  if (photo.isOnNode) {
    const words = { label: "Remove the photo", done: "Removed.", told: "took back an attachment" };
    act({ ...plainDeed(clone, { operation: "attach", name: photo.name, size: 0 }, words), after });
  } else {
    after();
    draw();
  }
}

/** @param {Clone} clone @param {File[]} files */
async function addPhotos(clone, files) {
  const deed = plainDeed(clone, { operation: "attach" }, { label: "Photo", done: "", told: "" });
  state.outcomes.delete(deed.subject);
  for (const file of files) {
    const photo = await photoOf(file);
    if (photo && photosOf(clone).length < MOST_PHOTOS) {
      state.photos.set(clone.id, [...(state.photos.get(clone.id) ?? []), photo]);
    } else {
      const text = photo
        ? `A message takes ${MOST_PHOTOS} photos at most. Send these first.`
        : "That file is not a picture that this browser can read. Pick a JPEG or a PNG.";
      state.outcomes.set(deed.subject, { deed, tone: "bad", text });
    }
  }
  drawNews();
}

/** @param {File} file @returns {Promise<Photo | null>} */
async function photoOf(file) {
  const name = `photo-${randomHex(4)}`;
  const url = await asSmallJpeg(file).catch(() => null);
  if (url) {
    return { name: `${name}.jpg`, url };
  }
  // Few browsers but Safari read an iPhone's HEIC.
  const isHeic = /^image\/hei[cf]/.test(file.type) || /\.hei[cf]$/i.test(file.name);
  if (!isHeic || file.size === 0 || file.size > MOST_PHOTO_BYTES) {
    return null;
  }
  return new Promise((resolve) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: `${name}.heic`, original: String(reader.result) });
    reader.onerror = () => resolve(null);
    reader.readAsDataURL(file);
  });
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
