"""The server: an authenticated API, and a console for people."""
