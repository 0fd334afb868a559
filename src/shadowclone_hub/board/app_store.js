// The sign-in that the app's tabs share. It is in IndexedDB, whose transactions let one tab at a
// time change it. localStorage has none, and may show a tab an old value.

/**
 * @typedef {object} AppGrant
 * @property {string} clientId
 * @property {string} access
 * @property {string[]} refresh each but the last was sent, and no answer to it was stored
 * @property {number} turnEndsAt until when the tab that sent the last of those may still be at it
 */

/**
 * Runs `change` on the stored grant, with no other tab in between.
 * @param {(stored: AppGrant | null) => AppGrant | null} [change] without one, it only reads
 * @returns {Promise<AppGrant | null>} the grant as it was before
 */
function appStore(change) {
  return new Promise((resolve, reject) => {
    // Anew each time, since a phone may close the connection of a page that it has put aside.
    const opening = indexedDB.open("shadowclone-board");
    opening.onupgradeneeded = () => opening.result.createObjectStore("grant");
    opening.onerror = () => reject(opening.error);
    opening.onsuccess = () => {
      const mode = change ? "readwrite" : "readonly";
      const transaction = opening.result.transaction("grant", mode, { durability: "strict" });
      const store = transaction.objectStore("grant");
      const reading = store.get("only");
      reading.onsuccess = () => change && store.put(change(reading.result ?? null), "only");
      transaction.oncomplete = () => resolve(reading.result ?? null);
      transaction.onabort = () => reject(transaction.error);
      opening.result.close();
    };
  });
}

/**
 * Stores `next`, unless another tab has changed the grant since it was `expected`.
 * @param {AppGrant} expected
 * @param {AppGrant | null} next
 */
async function appSwap(expected, next) {
  /** @param {AppGrant | null} stored */
  const isUnchanged = (stored) => JSON.stringify(stored) === JSON.stringify(expected);
  return isUnchanged(await appStore((stored) => (isUnchanged(stored) ? next : stored)));
}
