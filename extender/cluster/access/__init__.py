"""Reaching the API server as kubectl would: kubeconfig files, credentials, TLS and proxies."""
