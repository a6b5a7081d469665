// An MCP server with two tools, which keep a count in the database.
import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:net";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";

// Sends one command whose reply is a number.
async function query(command) {
  const socket = connect(6379, "db");
  socket.write(`${command}\r\n`);
  const [reply] = await once(socket, "data");
  socket.end();
  return Number(reply.toString().slice(1));
}

const text = (line) => ({ content: [{ type: "text", text: line }] });

async function serveMcp(request, response) {
  const server = new McpServer({ name: "tools", version: "1" });
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });

  server.registerTool("count_visit", {}, async () => text(`visits: ${await query("INCR visits")}`));
  server.registerTool("erase", {}, async () => text(`erased: ${await query("DEL visits")}`));
  response.on("close", () => server.close());
  await server.connect(transport);
  await transport.handleRequest(request, response);
}

createServer((request, response) => {
  if (request.url !== "/health") console.log(`${request.method} ${request.url}`);
  if (request.url === "/mcp") return serveMcp(request, response);
  if (request.url !== "/health") return response.end("see /mcp\n");
  query("EXISTS visits").then(
    () => response.end("ok\n"),
    () => response.writeHead(503).end(),
  );
}).listen(8000);
