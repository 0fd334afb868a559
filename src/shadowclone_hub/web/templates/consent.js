// The page works without this, which only keeps the browser from showing or sending the past.
const form = document.querySelector("form");
const field = form.elements.code;
const SECOND_TAP_MS = 8000;
let sentAt = Number.NEGATIVE_INFINITY;

// A posted form's answer takes the request's address, so Back and reload ask how it stands now.
history.replaceState(null, "", form.dataset.address);
addEventListener("pageshow", (event) => event.persisted && location.reload());

// A second tap would cut off the first one's way to the client, which may take only one answer.
form.addEventListener("submit", (event) => {
  if (event.timeStamp - sentAt < SECOND_TAP_MS) {
    event.preventDefault();
    return;
  }
  sentAt = event.timeStamp;
  form.setAttribute("aria-busy", "true");
  setTimeout(() => form.removeAttribute("aria-busy"), SECOND_TAP_MS);
});

field.setSelectionRange(field.value.length, field.value.length);
