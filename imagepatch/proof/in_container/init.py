"""A first process for an engine that has no init. The first process ignores even SIGKILL from within."""

import sys

if __name__ == "__main__":
    sys.path[:] = filter(None, sys.path)

    import os
    import signal
    import subprocess

    server = subprocess.Popen(sys.argv[1:])
    signal.signal(signal.SIGTERM, lambda number, frame: os.kill(server.pid, number))
    pid = status = 0
    while pid != server.pid:
        pid, status = os.wait()
    os._exit(128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status))
