"""Kubernetes manifests, kustomizations, Helm values and running pods."""
