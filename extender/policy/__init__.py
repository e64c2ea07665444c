"""The rules and the state they read. No I/O, and the time is always passed in."""
