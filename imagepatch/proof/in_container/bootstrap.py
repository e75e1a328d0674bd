"""Run as `python -c`: read a script and a call from stdin, and end stdout with the answer as JSON."""

import sys

if __name__ == "__main__":
    preloaded = set(sys.modules)
    # A json.py in the working directory must not stand in for the standard library's.
    had_first_path = sys.path[:1] == [""]
    if had_first_path:
        del sys.path[0]

    import json
    import os

    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    call = json.loads(sys.stdin.buffer.readline())
    os.environ.update(call.get("env", {}))
    scope = {"__name__": "imagepatch_proof", "PRELOADED": preloaded, "HAD_FIRST_PATH": had_first_path}
    exec(compile(call["source"], call["script"], "exec"), scope)
    answers.write("\n" + json.dumps({"answer": eval(call["function"], scope)(**call["arguments"])}))
    answers.flush()
    os._exit(0)
