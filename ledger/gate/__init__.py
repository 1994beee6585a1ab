"""The commands that enforce: load state, decide and append, under the write lock."""
