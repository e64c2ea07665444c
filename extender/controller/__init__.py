"""The writes: node memory, wake-ups, evictions and Events."""
