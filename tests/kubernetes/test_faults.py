"""Each way that a cluster fails or keeps a proof waiting, caused for real."""

import copy
import json
import signal
import threading
import time

import pytest

from imagepatch.support import Kubectl
from tests.kubernetes.site import ROLE, most_at_once, pod, resource
from tests.proof.shop import PROBE, SERVE, TOTAL, check_named, eventually, results, smoke
from tests.support import programs
from tests.support.cluster import GPU, GPUS
from tests.support.forwarding import Forwarder
from tests.support.programs import report_of

# On the base it says what a baseline looks for, and then stays.
HANGS = {
    **PROBE,
    "code": "import time\nfrom shop import prices\ntry:\n    prices.total(['1'])\n"
    "except TypeError as error:\n    print(error)\n    open('/tmp/said', 'w')\n    time.sleep(600)",
}
HANGING_SERVER = smoke(
    TOTAL,
    command=["sh", "-c", f'python3 -c "{HANGS["code"]}"; exec python3 -m shop.server 8000'],
    ready={"timeout": "10m"},
)


@pytest.fixture
def no_grace(monkeypatch):
    """A fault that lasts ends the run as soon as it shows. The test of a full quota waits the real time."""
    monkeypatch.setattr(programs, "start", programs.start_in_process)
    monkeypatch.setattr("imagepatch.proof.runners.kubernetes.job.GRACE_SECONDS", 0)


def quota(site, **hard):
    site.apply(resource("ResourceQuota", "quota", spec={"hard": hard}))
    eventually(lambda: site.get("resourcequota")[0]["status"])


def stopped_by(report, *causes):
    assert all(cause in report["error"]["message"] for cause in causes), report["error"]
    assert "failed" not in results(report).values()
    assert "passed" not in [result for name, result in results(report).items() if "baseline" in name]


def hanging_base(site, build):
    """The base's pod, once it is the only one and has printed the baseline's text."""
    build.until(lambda: "Request: total" in build.progress or "Probe: adds" in build.progress)
    (name,) = build.until(lambda: site.running(site.base[-64:]))
    build.until(lambda: len(site.get("jobs,pods")) == 2)
    site.kubectl("exec", name, "--", "sh", "-c", "until test -e /tmp/said; do sleep 0.2; done")
    return name


@pytest.mark.parametrize(
    ("rule", "verb"), [(number, verb) for number, rule in enumerate(ROLE["rules"]) for verb in rule["verbs"]]
)
def test_a_role_with_one_right_less_is_refused_before_any_job(site, rule, verb):
    role = copy.deepcopy(ROLE)
    role["rules"][rule]["verbs"] = [each for each in role["rules"][rule]["verbs"] if each != verb] or [
        "watch"
    ]
    site.apply(role)
    report = site.build(exits=3)
    stopped_by(report, "forbidden", verb, ROLE["rules"][rule]["resources"][0].partition("/")[0])
    assert report["checks"] == site.get("events") == []


def test_a_cluster_that_cannot_be_reached(site):
    with Forwarder(("127.0.0.1", site.cluster.port)) as link:
        config = site.cluster.kubeconfig(site.token, site.namespace, link.port)
    stopped_by(site.build("--kubeconfig", config, exits=3), f"127.0.0.1:{link.port}", "refused")
    stopped_by(site.build("--context", "other", exits=3), "context", "other")


def test_no_quota_ends_the_run_long_before_the_queues_timeout(site):
    quota(site, pods="0")
    stopped_by(site.build(exits=3), "pod did not start: ", "exceeded quota")


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (pod(nodeSelector={"gpu": "none-such"}), "no node fits: Unschedulable"),
        (pod({"resources": {"limits": {"memory": "900Ti"}}}), "no node fits: Unschedulable"),
        (pod({"envFrom": [{"secretRef": {"name": "absent"}}]}), 'secret "absent" not found'),
        (
            pod(volumes=[{"name": "a", "persistentVolumeClaim": {"claimName": "absent"}}]),
            '"absent" not found',
        ),
        (pod(hostNetwork=True), "violates PodSecurity"),
    ],
    ids=["selector", "size", "secret", "claim", "policy"],
)
def test_a_pod_that_can_never_start_gives_the_cause(site, no_grace, template, cause):
    site.kubectl("label", "namespace", site.namespace, "pod-security.kubernetes.io/enforce=baseline")
    stopped_by(site.build("--queue-timeout=2m", template=template, exits=3), "pod did not start: ", cause)


def test_a_failed_pull_gives_the_cause(site, no_grace):
    # Only this machine can reach the forwarder, and not the node.
    with Forwarder(("127.0.0.1", int(site.cluster.registry.host.partition(":")[2]))) as nearby:
        flags = ("--candidates", f"127.0.0.1:{nearby.port}/candidates", "--queue-timeout=2m")
        stopped_by(site.build(*flags, exits=3), "the pull failed", "connection refused")


def test_a_pod_that_runs_another_image_proves_nothing(site):
    site.mutate_jobs("/spec/template/spec/containers/0/image", site.base)
    stopped_by(site.build(exits=3), f"should run {site.repository}@", "but its imageID is")


def test_a_suspended_job_and_busy_gpus_are_waited_for_without_using_the_ready_timeout(site):
    ready_seconds = 10
    holder = {"name": "a", "image": site.base, "command": ["sleep", "600"], "resources": {"limits": {GPU: 1}}}
    site.mutate_jobs("/spec/suspend", True)
    template = {"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "gpu"}}}
    server = smoke({"path": "/total"}, gpus=GPUS, ready={"timeout": f"{ready_seconds}s"})
    with site.building("--no-recorder", template=template, smoke=server) as build:

        def next_job():
            return build.until(lambda: [job for job in site.get("jobs") if job["spec"]["suspend"]])[0]

        def admit(job):
            site.kubectl("patch", "job", job["metadata"]["name"], "--patch", '{"spec": {"suspend": false}}')

        admit(next_job())
        admit(next_job())
        servers = next_job()
        site.apply(resource("Pod", "holder", **pod(holder, terminationGracePeriodSeconds=0)))
        build.until(lambda: "the Job is suspended until the queue gpu admits it" in build.progress)
        admit(servers)
        build.until(lambda: f"Insufficient {GPU}" in build.progress)
        time.sleep(ready_seconds)
        assert "no node fits" not in build.progress
        site.kubectl("delete", "pod", "holder")
        assert site.tags() == []
        request = check_named(build.report(exits=0), "GET /total")
        assert request["result"] == "passed"
        assert request["detail"].startswith("warning: this ran with no GPU: 2 asked for")
        assert (
            "warning: A proof needs 2 GPUs, but in the container it has 0 GPU device files" in build.progress
        )


def test_a_job_that_is_admitted_while_it_is_being_read_was_not_taken_back(site, monkeypatch):
    """kubectl asks for one kind after another, and here the queue always acts in between."""
    real_list = Kubectl.list

    def list_around_an_admission(kubectl, kinds, *selectors):
        first, _, second = kinds.partition(",")
        found = real_list(kubectl, first, *selectors)
        if not second:
            return found
        (job,) = real_list(kubectl, "jobs", *selectors)
        site.kubectl("patch", "job", job["metadata"]["name"], "--patch", '{"spec": {"suspend": false}}')
        eventually(lambda: real_list(kubectl, "pods", *selectors))
        return found + real_list(kubectl, second, *selectors)

    monkeypatch.setattr(programs, "start", programs.start_in_process)
    monkeypatch.setattr(Kubectl, "list", list_around_an_admission)
    site.mutate_jobs("/spec/suspend", True)
    assert "passed" in results(site.build(exits=0)).values()


def test_jobs_that_would_exceed_a_quota_together_take_turns(site):
    quota(site, **{"count/jobs.batch": "1"})
    with site.watching("jobs") as jobs:
        report = site.build(probes=[PROBE])
    assert results(report)["adds (baseline)"] == "passed"
    assert most_at_once(jobs) == 1


def test_a_policy_on_images_is_asked_about_the_real_ones(site):
    allowed = f"object.spec.template.spec.containers[0].image.startsWith('{site.repository}@')"
    site.add_policy(
        "Validating", validations=[{"expression": allowed, "message": "not our registry"}], actions=["Deny"]
    )
    eventually(lambda: site.trial_job().returncode)
    stopped_by(
        site.build("--candidates", f"{site.repository}-other", exits=3), "denied request: not our registry"
    )
    site.build()


def test_a_preempted_base_has_not_failed_as_expected(site):
    urgent = {
        "name": "a",
        "image": site.base,
        "command": ["sleep", "600"],
        "resources": {"limits": {GPU: GPUS}},
    }
    with site.building("--no-recorder", probes=[HANGS | {"gpus": 1}]) as build:
        hanging_base(site, build)
        site.apply(
            resource("PriorityClass", "urgent", apiVersion="scheduling.k8s.io/v1", value=1000),
        )
        site.apply(
            resource(
                "Pod", "urgent", **pod(urgent, priorityClassName="urgent", terminationGracePeriodSeconds=0)
            )
        )
        stopped_by(build.report(exits=3), "The cluster stopped the Job", "Preempt")


def test_an_evicted_base_has_not_failed_as_expected(site):
    with site.building("--no-recorder", smoke=HANGING_SERVER) as build:
        name = hanging_base(site, build)
        eviction = json.dumps(resource("Eviction", name, apiVersion="policy/v1"))
        url = f"/api/v1/namespaces/{site.namespace}/pods/{name}/eviction"
        site.kubectl("create", f"--raw={url}", "--filename=-", input=eviction)
        stopped_by(build.report(exits=3), "The cluster stopped the Job", "evict")
    assert site.get("jobs,pods") == site.tags() == []


@pytest.mark.parametrize("proof", [{"probes": [HANGS]}, {"smoke": HANGING_SERVER}], ids=["probe", "server"])
def test_a_base_whose_connection_is_lost_has_not_failed_as_expected(site, proof):
    with Forwarder(("127.0.0.1", site.cluster.port)) as link:
        env = site.cluster.environment(site.cluster.kubeconfig(site.token, site.namespace, link.port))
        with site.building("--no-recorder", env=env, **proof) as build:
            name = hanging_base(site, build)
            link.cut()
            stopped_by(build.report(exits=3), f"cannot keep its connection to the pod {name}")
    assert site.get("jobs,pods") == site.tags() == []


@pytest.mark.parametrize("is_silenced", [True, False])
def test_a_timeout_counts_only_if_the_base_still_hangs(site, is_silenced):
    code = HANGS["code"].replace("time.sleep(600)", "while not os.path.exists('/tmp/go'): time.sleep(0.2)")
    probe = {**PROBE, "code": f"import os\n{code}", "timeout": "30s"}
    with Forwarder(("127.0.0.1", site.cluster.port)) as link:
        env = site.cluster.environment(site.cluster.kubeconfig(site.token, site.namespace, link.port))
        with site.building("--no-recorder", env=env, probes=[probe]) as build:
            name = hanging_base(site, build)
            if not is_silenced:
                assert results(build.report(exits=0))["adds (baseline)"] == "passed"
                return
            # As a firewall does that forgets its connections: new ones work, and nobody is told.
            forgotten = threading.enumerate()
            link.on_receive = lambda _: threading.current_thread() in forgotten and build.process.wait()
            site.kubectl("exec", name, "--", "sh", "-c", ": > /tmp/go")
            stopped_by(build.report(exits=3), f"cannot keep its connection to the pod {name}")


@pytest.mark.parametrize("is_silenced", [True, False])
def test_a_base_is_not_judged_by_a_log_that_fell_silent(site, is_silenced):
    """The baseline's text is only in the log, and the base prints it when it is told to."""
    wait = "until test -e /tmp/go; do : > /tmp/said; sleep 0.2; done"
    is_fixed = f'python3 -c "{PROBE["code"]}"'
    start = f"{is_fixed} || {{ {wait}; echo in the log; sleep 600; }}; exec {' '.join(SERVE)}"
    server = smoke(
        TOTAL | {"base_fails": "in the log"}, command=["sh", "-c", start], ready={"timeout": "25s"}
    )
    with Forwarder(("127.0.0.1", site.cluster.port)) as link:
        env = site.cluster.environment(site.cluster.kubeconfig(site.token, site.namespace, link.port))
        with site.building("--no-recorder", "--parallel=1", env=env, smoke=server) as build:
            name = hanging_base(site, build)
            # Every other connection lasts for one short call.
            earlier = threading.enumerate()
            time.sleep(8)
            if is_silenced:
                link.on_receive = lambda _: threading.current_thread() in earlier and build.process.wait()
            site.kubectl("exec", name, "--", "sh", "-c", ": > /tmp/go")
            if is_silenced:
                stopped_by(build.report(exits=3), f"connection to the pod {name}: it fell silent")
            else:
                assert results(build.report(exits=0))["total (baseline)"] == "passed"


def test_sigterm_removes_the_jobs_that_run_and_those_that_wait(site):
    probes = [{"name": name, "code": "import time; time.sleep(600)", "gpus": GPUS} for name in "abc"]
    with site.building("--no-recorder", "--parallel=2", probes=probes) as build:
        build.until(lambda: len(site.get("pods")) == 2 and site.running())
        build.process.send_signal(signal.SIGTERM)
        build.report(exits=143)
    assert site.get("jobs,pods") == site.tags() == []


def test_after_sigkill_the_cluster_frees_the_gpus_and_removes_everything(site):
    with site.building("--no-recorder", smoke=HANGING_SERVER | {"gpus": 1}) as build:
        name = hanging_base(site, build)
        assert site.kubectl("logs", name) == ""
        (job,), (running,) = site.get("jobs"), site.get("pods")
        build.process.kill()
    assert job["spec"]["activeDeadlineSeconds"] == (60 + 10 + 5 + 20) * 60
    assert running["metadata"]["ownerReferences"][0]["uid"] == job["metadata"]["uid"]
    assert job["spec"]["ttlSecondsAfterFinished"] == 30
    eventually(lambda: not site.running())
    # The cluster still does the removing, only sooner.
    site.kubectl(
        "patch", "job", job["metadata"]["name"], "--patch", '{"spec": {"ttlSecondsAfterFinished": 0}}'
    )
    eventually(lambda: not site.get("jobs,pods"))


def test_the_next_run_removes_a_suspended_job_of_a_killed_run_and_no_other(site):
    site.mutate_jobs("/spec/suspend", True)
    with site.building() as killed:
        killed.until(lambda: site.get("jobs"))
        killed.process.kill()
    (left,) = site.get("jobs")
    with site.building() as alive:
        (waiting,) = alive.until(
            lambda: [job for job in site.get("jobs") if job["metadata"]["uid"] != left["metadata"]["uid"]]
        )
        report = report_of(*site.arguments("--queue-timeout=1s"), env=site.env, exits=3)
        stopped_by(report, "did not start within 1 s: the Job is suspended")
        assert [job["metadata"]["uid"] for job in site.get("jobs")] == [waiting["metadata"]["uid"]]
