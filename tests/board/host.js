// A chat that shows MCP Apps, made of the official client and host bridge. Tests bundle it.

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import {
  AppBridge,
  getToolUiResourceUri,
  PostMessageTransport,
} from "@modelcontextprotocol/ext-apps/app-bridge";

const READ_TOOL = "shadowclone_sessions";

/** What the boards did. `callers` has the number of the board that made each call. */
const chat = { callers: [], contexts: [], links: [], bridges: [] };
window.chat = chat;

chat.connect = async ({ url, token, modern }) => {
  const options = modern ? { versionNegotiation: { mode: "auto" } } : {};
  chat.client = new Client({ name: "Test chat", version: "1" }, options);
  const requestInit = { headers: { Authorization: `Bearer ${token}` } };
  await chat.client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
  return chat.client.getNegotiatedProtocolVersion();
};

/** As when the model calls the read tool with `input`. With none, the board is never told. */
chat.show = async ({ relay, input, context }) => {
  const { tools } = await chat.client.listTools();
  const uri = getToolUiResourceUri(tools.find((tool) => tool.name === READ_TOOL));
  const { contents } = await chat.client.readResource({ uri });
  const frame = document.body.appendChild(document.createElement("iframe"));
  frame.dataset.mode = context.displayMode ?? "inline";
  const board = chat.bridges.length;
  const bridge = new AppBridge(
    null,
    { name: "Test chat", version: "1" },
    { serverTools: {}, openLinks: {}, updateModelContext: { text: {} } },
    { hostContext: { displayMode: "inline", ...context } },
  );
  chat.bridges.push(bridge);
  bridge.onsandboxready = () => bridge.sendSandboxResourceReady({ html: contents[0].text });
  bridge.oninitialized = () => input && bridge.sendToolInput({ arguments: input });
  bridge.onsizechange = ({ height }) => {
    frame.style.height = `${height}px`;
  };
  bridge.onrequestdisplaymode = async ({ mode }) => {
    frame.dataset.mode = mode;
    return { mode };
  };
  bridge.onupdatemodelcontext = async ({ content }) => chat.contexts.push(content[0].text) && {};
  bridge.onopenlink = async ({ url }) => chat.links.push(url) && {};
  bridge.oncalltool = (params) => chat.callers.push(board) && chat.client.callTool(params);
  await bridge.connect(new PostMessageTransport(frame.contentWindow, frame.contentWindow));
  frame.src = relay;
};
