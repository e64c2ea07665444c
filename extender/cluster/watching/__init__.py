"""The service's view of the cluster, and whether it can be trusted."""
