"""The services of a deployment and their images, from Compose and Kubernetes files."""
