"""What acts on the machine."""
