"""A namespace of the test cluster, in which imagepatch has only the manual's Role."""

import json
import os
import re
import signal
import subprocess
import uuid
from contextlib import contextmanager
from itertools import accumulate

import yaml

from tests.proof.shop import eventually, write_recipe
from tests.support.programs import IMAGEPATCH, ROOT, report_of

_GUIDE = (ROOT / "docs/guides/kubernetes.md").read_text()
ROLE, TEMPLATE = map(yaml.safe_load, re.findall(r"(?ms)^```yaml\n(.*?)^```$", _GUIDE))


class Site:
    def __init__(self, cluster, folder, base):
        self.cluster = cluster
        self.folder = folder
        self.base = base
        self.repository = cluster.registry.repository()
        self.namespace = f"site-{uuid.uuid4().hex[:8]}"
        self.apply(
            resource("Namespace", self.namespace),
            resource("ServiceAccount", "prover"),
            ROLE,
            {
                **resource("RoleBinding", "imagepatch"),
                "apiVersion": ROLE["apiVersion"],
                "roleRef": {"kind": "Role", "name": "imagepatch"},
                "subjects": [{"kind": "ServiceAccount", "name": "prover"}],
            },
        )
        self.token = self.kubectl("create", "token", "prover").strip()
        self.env = cluster.environment(cluster.kubeconfig(self.token, self.namespace))

    def kubectl(self, *arguments, **options):
        """As the administrator."""
        return self.cluster.kubectl(f"--namespace={self.namespace}", *arguments, **options)

    def apply(self, *resources):
        listed = {"apiVersion": "v1", "kind": "List", "items": resources}
        self.kubectl("apply", "--validate=false", "--filename=-", input=json.dumps(listed))

    def get(self, kinds):
        return json.loads(self.kubectl("get", kinds, "--output=json"))["items"]

    def running(self, image=""):
        """The names of the pods that run, of those whose image holds that text."""
        return [
            each["metadata"]["name"]
            for each in self.get("pods")
            if each["status"]["phase"] == "Running" and image in each["spec"]["containers"][0]["image"]
        ]

    def trial_job(self):
        """What the cluster would make of a Job."""
        spec = {"template": pod({"name": "trial", "image": "trial"}, restartPolicy="Never")}
        job = json.dumps(resource("Job", "trial", apiVersion="batch/v1", spec=spec))
        url = f"/apis/batch/v1/namespaces/{self.namespace}/jobs?dryRun=All"
        command = self.cluster.command(["create", f"--raw={url}", "--filename=-"])
        return subprocess.run(command, input=job, capture_output=True, text=True)

    def add_policy(self, kind, actions=None, **policy):
        """For each new Job of this namespace, in place of an admission webhook."""
        api = {"apiVersion": "admissionregistration.k8s.io/v1" + "beta1" * (kind == "Mutating")}
        rule = {
            "apiGroups": ["batch"],
            "apiVersions": ["v1"],
            "operations": ["CREATE"],
            "resources": ["jobs"],
        }
        here = {"matchLabels": {"kubernetes.io/metadata.name": self.namespace}}
        policy["matchConstraints"] = {"resourceRules": [rule], "namespaceSelector": here}
        binding = {"policyName": self.namespace} | ({"validationActions": actions} if actions else {})
        self.apply(
            resource(f"{kind}AdmissionPolicy", self.namespace, spec=policy, **api),
            resource(f"{kind}AdmissionPolicyBinding", self.namespace, spec=binding, **api),
        )

    def mutate_jobs(self, path, value):
        patch = f"[JSONPatch{{op: 'add', path: '{path}', value: {json.dumps(value)}}}]"
        mutation = {"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}
        self.add_policy("Mutating", mutations=[mutation], reinvocationPolicy="Never")
        eventually(lambda: f'"{path.rpartition("/")[2]}":{json.dumps(value)}' in self.trial_job().stdout)

    @contextmanager
    def watching(self, kind):
        """Gives a list that holds every change to that kind once the block has ended."""
        changes, log = [], self.folder / f"{kind}.watched"
        api = "/apis/batch/v1" if kind == "jobs" else "/api/v1"
        command = self.cluster.command(["get", f"--raw={api}/namespaces/{self.namespace}/{kind}?watch=true"])
        with log.open("w") as output, subprocess.Popen(command, stdout=output) as watch:
            try:
                yield changes
            finally:
                watch.kill()
        changes += map(json.loads, log.read_text().split("\n")[:-1])

    def tags(self):
        return self.cluster.registry.tags(self.repository)

    def on_cluster(self, template=None):
        if template is None:
            return ["--on", "kubernetes"]
        (self.folder / "site.yaml").write_text(yaml.safe_dump(template))
        return ["--on", "kubernetes", "--pod-template", self.folder / "site.yaml"]

    def arguments(self, *flags, template=None, **recipe):
        places = ["--image", self.base, "--tag", f"{self.repository}:fixed", "--push"]
        return [
            "build",
            "-r",
            write_recipe(self.folder, **recipe),
            *places,
            *self.on_cluster(template),
            *flags,
        ]

    def run(self, *arguments, exits=0, env=None):
        """The report of a command that must leave nothing in the cluster."""
        report = report_of(*arguments, exits=exits, env=self.env | (env or {}))
        assert self.get("jobs,pods") == []
        return report

    def build(self, *flags, exits=0, env=None, **settings):
        report = self.run(*self.arguments(*flags, **settings), exits=exits, env=env)
        assert self.tags() == ([] if exits else ["fixed"])
        return report

    @contextmanager
    def building(self, *flags, env=None, **settings):
        command = [*IMAGEPATCH, *map(str, self.arguments(*flags, **settings)), "--json"]
        with (self.folder / "stdout").open("w") as stdout, (self.folder / "stderr").open("w") as stderr:
            process = subprocess.Popen(
                command, stdout=stdout, stderr=stderr, env=os.environ | self.env | (env or {})
            )
        try:
            yield Build(process, self.folder)
        finally:
            process.send_signal(signal.SIGTERM)
            process.wait()


class Build:
    def __init__(self, process, folder):
        self.process = process
        self._folder = folder

    @property
    def progress(self):
        return (self._folder / "stderr").read_text()

    def until(self, condition):
        def holds():
            assert self.process.poll() is None, self.progress
            return condition()

        return eventually(holds, 300)

    def report(self, exits):
        assert self.process.wait(300) == exits, self.progress
        return json.loads((self._folder / "stdout").read_text())


def most_at_once(changes):
    return max(accumulate({"ADDED": 1, "DELETED": -1}.get(each["type"], 0) for each in changes))


def resource(kind, name, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def pod(container=None, **spec):
    return {"spec": {**spec, "containers": [container or {}]}}
