// Only a service worker can find and close the pages of an origin. It sees none of their requests.
const OURS = new URL(".", location).href;

async function appsPages() {
  const pages = await clients.matchAll({ includeUncontrolled: true });
  return pages.filter((page) => !page.url.startsWith(OURS)); // as loaded, whatever it shows now
}

async function sendAway() {
  await clients.claim();
  const tabs = (await appsPages()).filter((page) => page.frameType !== "nested");
  await Promise.allSettled(tabs.map((tab) => tab.navigate(`${OURS}replaced`)));
  for (let looks = 0; looks < 20; looks++) {
    if (!(await appsPages()).length) return true;
    await new Promise((resolve) => setTimeout(resolve, 100));
  }
  return false;
}

addEventListener("install", () => skipWaiting());
// It ends itself, so that an app's page gains nothing by installing it.
addEventListener("activate", async () => {
  const areGone = await Promise.race([
    sendAway(),
    new Promise((resolve) => setTimeout(resolve, 5000, false)),
  ]).catch(() => false);
  const pages = await clients.matchAll({ includeUncontrolled: true });
  await registration.unregister();
  for (const page of pages) page.postMessage(areGone);
});
