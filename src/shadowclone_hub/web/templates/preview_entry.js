const form = document.forms[0];
const { worker } = form.dataset;

// Says whether no tab runs an earlier preview any longer, as far as this browser lets us know.
async function sendOtherTabsAway() {
  const workers = navigator.serviceWorker;
  if (!workers) return true;
  for (const earlier of await workers.getRegistrations()) await earlier.unregister();
  return new Promise((resolve) => {
    workers.onmessage = (event) => resolve(event.data);
    const hasNone = () => resolve(true);
    workers.register(worker, { scope: "/" }).then((made) => made || hasNone(), hasNone);
  });
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const warning = document.getElementById("other-tabs");
  const button = form.querySelector("button");
  button.disabled = true; // a second tap would find the ticket spent
  const tooSlow = new Promise((resolve) => setTimeout(resolve, 10000, false));
  const areGone = await Promise.race([sendOtherTabsAway().catch(() => false), tooSlow]);
  if (areGone || !warning.hidden) {
    form.ticket.value = location.hash.slice(1);
    form.submit();
  } else {
    warning.hidden = false;
    button.disabled = false;
  }
});
addEventListener("pageshow", () => {
  form.querySelector("button").disabled = false;
});
