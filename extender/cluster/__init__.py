"""Everything that talks to the API server: list and watch, the Lease, writes."""
