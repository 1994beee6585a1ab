"""The proxy between an MCP client and a server, over standard input and output."""
