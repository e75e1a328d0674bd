"""The runner for Kubernetes: each container is a Job, driven through kubectl."""
