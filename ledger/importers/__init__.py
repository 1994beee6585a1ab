"""Hearsay: what happened elsewhere, in a module for each outside format."""
