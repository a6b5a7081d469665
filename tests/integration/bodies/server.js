// Usage: server.js PEM PORT
// Serves GraphQL at /graphql, the MCP SDK at /json and /sse, and its version 2 at /modern, over
// HTTP/1.1 and HTTP/2. Prints each request as it begins, and each tool and mutation that runs.
const { randomUUID } = require("node:crypto");
const fs = require("node:fs");
const http2 = require("node:http2");
const zlib = require("node:zlib");
const { getRequestListener } = require("@hono/node-server");
const { Server } = require("@modelcontextprotocol/sdk/server/index.js");
const {
  WebStandardStreamableHTTPServerTransport: Transport,
} = require("@modelcontextprotocol/sdk/server/webStandardStreamableHttp.js");
const types = require("@modelcontextprotocol/sdk/types.js");
const sdk2 = require("@modelcontextprotocol/server");
const { buildSchema, graphql } = require("graphql");

const info = { name: "lab", version: "1" };
const pages = [
  ["delete_all", "search", "send"],
  ["drop_table"],
  ["get_progress", "get_roots", "purge"],
];
const note = (line) => fs.writeSync(1, `${line}\n`);
let release; // lets get_progress finish, so that its client must have had the progress first

async function run(name, meta, notify) {
  note(`ran ${name}`);
  if (name === "get_progress") {
    const released = new Promise((resolve) => (release = resolve));
    const params = { progressToken: meta.progressToken, progress: 1 };
    await notify({ method: "notifications/progress", params });
    await released;
  } else if (name === "search") {
    release?.();
  }
  return { content: [{ type: "text", text: `ran ${name}` }] };
}

// Keeps events in order, for a stream that is resumed.
function eventStore() {
  const events = [];
  return {
    storeEvent: async (stream, message) => String(events.push({ stream, message })),
    async replayEventsAfter(last, { send }) {
      const { stream } = events[last - 1];
      for (const [index, event] of events.entries())
        if (index >= last && event.stream === stream) await send(String(index + 1), event.message);
      return stream;
    },
  };
}

const sessions = new Map();

async function openSession(isJson) {
  const server = new Server(info, { capabilities: { tools: {} } });
  const transport = new Transport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => sessions.set(id, transport),
    onsessionclosed: () => note("closed"),
    ...(isJson ? { enableJsonResponse: true } : { eventStore: eventStore(), retryInterval: 1 }),
  });

  server.setRequestHandler(types.ListToolsRequestSchema, ({ params }, extra) => {
    const page = Number(params?.cursor ?? 0);
    if (page === 2) extra.closeSSEStream?.(); // the client must fetch this page with a GET
    return {
      tools: pages[page].map((name) => ({ inputSchema: { type: "object" }, name })),
      nextCursor: pages[page + 1] && String(page + 1),
    };
  });
  server.setRequestHandler(types.CallToolRequestSchema, async ({ params }, extra) => {
    if (params.name === "get_roots")
      await extra.sendRequest({ method: "roots/list" }, types.ListRootsResultSchema);
    return run(params.name, params._meta, extra.sendNotification);
  });
  await server.connect(transport);
  return transport;
}

const modern = sdk2.createMcpHandler(() => {
  const server = new sdk2.McpServer(info);
  for (const name of pages.flat())
    server.registerTool(name, {}, ({ mcpReq }) => run(name, mcpReq._meta, mcpReq.notify));
  return server;
});

const schema = buildSchema("type Query { name: String } type Mutation { erase: Boolean }");
const rootValue = { name: "lab", erase: () => note("ran erase") };

// As lenient as servers come: it takes batches and ?query=, and an unknown coding as none.
async function serveGraphql(request) {
  const bytes = Buffer.from(await request.arrayBuffer());
  const isGzip = request.headers.get("content-encoding") === "gzip";
  const operations = [JSON.parse(isGzip ? zlib.gunzipSync(bytes) : bytes)].flat();
  const inUrl = new URL(request.url).searchParams.get("query");
  const execute = ({ query, operationName }) =>
    graphql({ schema, rootValue, source: inUrl ?? query, operationName });

  return Response.json((await Promise.all(operations.map(execute)))[0]);
}

async function serve(request) {
  const { pathname } = new URL(request.url);
  const session = sessions.get(request.headers.get("mcp-session-id"));

  note(`${request.method} ${pathname}${request.headers.has("last-event-id") ? " resumed" : ""}`);
  if (pathname === "/graphql") return serveGraphql(request);
  if (pathname === "/modern") return modern.fetch(request);
  return (session ?? (await openSession(pathname === "/json"))).handleRequest(request);
}

const pem = fs.readFileSync(process.argv[2]);
const sockets = [];

process.on("SIGHUP", () => {
  sockets.forEach((socket) => socket.destroy());
  note("hung up");
});
http2
  .createSecureServer({ key: pem, cert: pem, allowHTTP1: true }, getRequestListener(serve))
  .on("secureConnection", (socket) => sockets.push(socket))
  .listen(process.argv[3]);
