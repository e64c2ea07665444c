"""One file a command; wiring and printing only."""
