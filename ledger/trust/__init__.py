"""Which programs may run, and whether what they present is what was approved. Pure functions."""
