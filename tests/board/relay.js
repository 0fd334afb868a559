// A host's sandbox, on an origin of its own: it holds the board in a frame and passes messages on.

const frame = document.body.appendChild(document.createElement("iframe"));
frame.sandbox = `allow-scripts ${location.search === "?shared" ? "allow-same-origin" : ""}`;

window.addEventListener("message", ({ source, data }) => {
  if (source === frame.contentWindow) {
    window.parent.postMessage(data, "*");
  } else if (data.method === "ui/notifications/sandbox-resource-ready") {
    frame.srcdoc = data.params.html;
  } else {
    frame.contentWindow.postMessage(data, "*");
  }
});
window.parent.postMessage(
  { jsonrpc: "2.0", method: "ui/notifications/sandbox-proxy-ready", params: {} },
  "*",
);
