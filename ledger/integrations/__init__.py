"""Ways in for agent hosts: hooks and plugins."""
