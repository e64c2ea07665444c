"""A kube-scheduler extender with a memory of bad nodes and an eye on DaemonSets."""
