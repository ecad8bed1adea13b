// Stands for today's channels: each POST becomes a notification, with no token and no store.
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";

process.stdout.setMaxListeners(0);

const server = new Server({ name: "baseline", version: "0" }, { capabilities: { experimental: { "claude/channel": {} } } });
await server.connect(new StdioServerTransport());

Bun.serve({
  hostname: "127.0.0.1",
  port: Number(process.argv[2]),
  async fetch(request) {
    const params = { content: await request.text(), meta: {} };
    await server.notification({ method: "notifications/claude/channel", params });
    return Response.json({ status: "accepted" }, { status: 202 });
  },
});
