name: gke-timeout-and-flag
summary: Wait longer for a pod, and reach the cluster through its DNS endpoint.
edits:
  - file: pathwaysutils/experimental/shared_pathways_service/gke_utils.py
    replace: "timeout: int = 30"
    with: "timeout: int = 120"
  - file: pathwaysutils/experimental/shared_pathways_service/gke_utils.py
    insert: '"--dns-endpoint"'
    after: f"--project={project_id}"
