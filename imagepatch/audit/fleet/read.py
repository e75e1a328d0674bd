"""A fleet file of either kind."""

from pathlib import Path

from imagepatch.audit.fleet.compose import compose_services
from imagepatch.audit.fleet.documents import entries, read_documents
from imagepatch.audit.fleet.kubernetes import is_built_in, kubernetes_services
from imagepatch.audit.fleet.service import Service
from imagepatch.errors import UsageError


def read_fleet(path: Path) -> list[Service]:
    documents = read_documents(path)
    keys = {key for document in documents for key in entries(document)}
    if keys & {"services", "include"} and "kind" not in keys:
        services = compose_services(path, documents)
    else:
        services = [service for document in documents for service in kubernetes_services(document)]
    # A folder of manifests has files with only a Service or a ConfigMap.
    if not services and not (documents and all(map(is_built_in, documents))):
        raise UsageError(
            f"{path} has no Compose service and no Kubernetes container",
            "Render a Helm chart or a kustomization first, and pass the result.",
        )
    return list(dict.fromkeys(services))
