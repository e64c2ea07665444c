"""How `verify` tries a live scheduler with short-lived pods."""
