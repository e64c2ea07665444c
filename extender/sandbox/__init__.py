"""A real local control plane with simulated kubelets, for the demo, tests and benchmarks."""
