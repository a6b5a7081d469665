# An agent, an MCP server and a database, each under its own policy. docs/compose.md has the steps.
name: shop

services:
  agent:
    image: node:22
    runtime: shop
    labels:
      egressctl.policy: shop-agent
    volumes: [".:/app:ro"]
    init: true
    command: sleep 1d
    depends_on:
      tools:
        condition: service_healthy

  tools:
    image: node:22
    runtime: shop
    labels:
      egressctl.policy: shop-tools
    volumes: [".:/app:ro"]
    init: true
    command: node /app/tools.mjs
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:8000/health"]
      interval: 1s
      start_period: 1m
    depends_on: [db]

  db:
    image: valkey/valkey:9
    runtime: shop
    labels:
      egressctl.policy: shop-db
    command: valkey-server --protected-mode no
