// Stands for an agent: asks GitHub who it is, and calls the tool that its argument names.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const reply = await fetch("https://api.github.com/user", {
  headers: { Authorization: `Bearer ${process.env.GITHUB_TOKEN}` },
});
console.log(`user: ${(await reply.json()).login}`);

const client = new Client({ name: "agent", version: "1" });
await client.connect(new StreamableHTTPClientTransport(new URL("http://tools:8000/mcp")));

const { tools } = await client.listTools();
console.log(`tools: ${tools.map((tool) => tool.name).join(" ")}`);

const { content } = await client.callTool({ name: process.argv[2] });
console.log(content[0].text);
await client.close();
