"""What the line recorder costs a real vLLM server: `python -m benchmarks.recorder IMAGE`.

Every statement of two files counts as changed, one of them the scheduler, which runs for each token.
"""

import argparse
import io
import json
import subprocess
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import docker

from imagepatch.formats import EditReport, Outcome
from imagepatch.proof import WatchedEdit, source_of
from imagepatch.proof.recording import LOG, Recording

FILES = ("model_executor/models/gemma4_mm.py", "v1/core/sched/scheduler.py")
SERVE = ["/models/gemma4", "--max-model-len", "8192", "--max-num-batched-tokens", "8192"]
REQUESTS = """
import json, sys, urllib.request
for number in range(int(sys.argv[1])):
    body = {"prompt": f"Request {number}", "max_tokens": 32, "ignore_eos": True}
    url, headers = "http://127.0.0.1:8000/v1/completions", {"content-type": "application/json"}
    urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)).read()
"""


def python_in(image, *arguments, stdin=b""):
    command = ["docker", "run", "--rm", "-i", "--network", "none", "--entrypoint", "python", image]
    return subprocess.run([*command, *arguments], input=stdin, stdout=subprocess.PIPE, check=True).stdout


def recorder_archive(image):
    folder = python_in(image, "-c", "import site; print(site.getsitepackages()[0])").decode().strip()
    edits = []
    for path in (f"{folder}/vllm/{name}" for name in FILES):
        source = python_in(image, "-c", f"import sys; sys.stdout.buffer.write(open({path!r}, 'rb').read())")
        edits.append(WatchedEdit(EditReport(file=path, outcome=Outcome.APPLIED), source, [(b"", source)]))
    recording = Recording(edits)
    call = json.dumps(recording.survey_call([])).encode() + b"\n"
    answer = python_in(image, "-SBc", source_of("bootstrap"), stdin=call).splitlines()[-1]
    recording.prepare(json.loads(answer)["answer"])
    print(f"{sum(len(edit.marks) for edit in edits)} marks")
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for path, content in recording.files.items():
            header = tarfile.TarInfo(path.lstrip("/"))
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return packed.getvalue()


def serve(client, image, archive, requests):
    """The CPU seconds of the whole container, for its start and then for the requests."""
    container = client.containers.create(image, SERVE, network_mode="none", shm_size="1g")

    def cpu_seconds():
        return container.stats(stream=False)["cpu_stats"]["cpu_usage"]["total_usage"] / 1e9

    def send(count):
        done = container.exec_run(["python", "-Sc", REQUESTS, str(count)])
        assert done.exit_code == 0, done.output

    try:
        if archive:
            container.put_archive("/", archive)
        container.start()
        while b"Application startup complete" not in container.logs():
            container.reload()
            assert container.status == "running", container.logs(tail=30).decode()
            time.sleep(0.5)
        started = cpu_seconds()
        send(3)
        warm = cpu_seconds()
        send(requests)
        served = cpu_seconds()
        if archive:
            log = container.exec_run(["python", "-Sc", f"print(open({LOG!r}).read())"]).output
            assert b"ran " in log
            assert b"unseen" not in log
        return started, served - warm
    finally:
        container.remove(force=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", help="made by `python -m tests.real_servers.images vllm:0.19.0`")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--requests", type=int, default=40)
    parser.add_argument(
        "--together", action="store_true", help="on a busy machine, so that both meet one load"
    )
    options = parser.parse_args()
    client, archive = docker.from_env(), recorder_archive(options.image)
    runs = {"off": [], "on": []}
    for number in range(options.rounds):
        with ThreadPoolExecutor(2 if options.together else 1) as pool:
            started = {
                name: pool.submit(serve, client, options.image, name == "on" and archive, options.requests)
                for name in sorted(runs, reverse=number % 2 == 1)
            }
        for name, run in started.items():
            runs[name].append(run.result())
            print(name, *(f"{seconds:.1f}" for seconds in run.result()), flush=True)
    for index, phase in enumerate(("start", "requests")):
        off, on = (median(run[index] for run in runs[name]) for name in runs)
        print(f"{phase}: {off:.1f} CPU seconds without the recorder, {on:.1f} with it: {on / off - 1:+.1%}")


if __name__ == "__main__":
    main()
