"""Slim records of pods, nodes and DaemonSets; resources, selectors and taints."""
