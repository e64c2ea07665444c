"""The HTTP side: the three verbs, explain, and the probes."""
