"""The services of a deployment, read from Compose and Kubernetes files, and changes to their images."""

from imagepatch.fleet.kubernetes.running_pods import running_services
from imagepatch.fleet.read import Fleet, read_fleet
from imagepatch.fleet.rewrite import FileChange, rewrite_fleet
from imagepatch.fleet.service import Gap, Mount, Service, Startup

__all__ = [
    "FileChange",
    "Fleet",
    "Gap",
    "Mount",
    "Service",
    "Startup",
    "read_fleet",
    "rewrite_fleet",
    "running_services",
]
