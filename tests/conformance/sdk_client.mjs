// The TypeScript SDK's client, driven by test_typescript_sdk.py over stdin and stdout.
// Arguments: the folder that holds node_modules, and the connector URL.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const [packages, url] = process.argv.slice(2);
const require = createRequire(`${packages}/`);
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { UnauthorizedError } = require("@modelcontextprotocol/sdk/client/auth.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const redirectUrl = "http://127.0.0.1/callback";
const saved = {};
const authProvider = {
  redirectUrl,
  clientMetadata: {
    client_name: "TypeScript SDK",
    redirect_uris: [redirectUrl],
    token_endpoint_auth_method: "client_secret_basic",
  },
  clientInformation: () => saved.client,
  saveClientInformation: (client) => void (saved.client = client),
  tokens: () => saved.tokens,
  saveTokens: (tokens) => void (saved.tokens = tokens),
  codeVerifier: () => saved.verifier,
  saveCodeVerifier: (verifier) => void (saved.verifier = verifier),
  redirectToAuthorization: (page) => console.log(page.href),
};
const newTransport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
const newClient = () => new Client({ name: "test", version: "1" });

const signingIn = newTransport();
await newClient().connect(signingIn).catch((error) => {
  if (!(error instanceof UnauthorizedError)) throw error;
});
await signingIn.finishAuth((await lines.next()).value);

const client = newClient();
await client.connect(newTransport());
await client.listTools(); // from here on, the SDK checks results against the tools' schemas
for await (const call of lines) {
  console.log(JSON.stringify(await client.callTool(JSON.parse(call))));
}
await client.close();
