"""Start a pod's program by way of `kubectl exec`, so that the cluster stores no command, secret or output.

`wait` is the container's first process. `hand_over` gives it the program, and the exec's stdin and stdout.
"""

import sys

if __name__ == "__main__":
    sys.path[:] = filter(None, sys.path)

import array
import json
import os
import signal
import socket
import struct
import time

ADDRESS = "\0" + os.environ.get("IMAGEPATCH_CONTAINER", "")
PATIENCE = 120
"""A pod that nobody claims, since its run was killed in the queue, holds its GPUs no longer than this."""


def wait() -> None:
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(ADDRESS)
        listener.listen()
        listener.settimeout(PATIENCE)
        pid = 0
        # Sidecars share the address. A process of another container has no number here.
        while not pid:
            connection = listener.accept()[0]
            pid = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
    stdin, stdout = array.array("i", connection.recvmsg(1, socket.CMSG_LEN(8))[1][0][2])
    order = json.loads(connection.makefile("rb").readline())
    for number, descriptor in enumerate([stdin, stdout, stdout]):
        os.dup2(descriptor, number)
    os.close(stdin)
    os.close(stdout)
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(order["words"][0], order["words"], {**os.environ, **order["env"]})
    except (OSError, ValueError, IndexError) as error:
        connection.sendall(f"{order['words'][:1]}: {error}".encode(errors="replace"))
        connection.close()
        # Ending now would end `hand_over` before it has told.
        time.sleep(PATIENCE)


def hand_over() -> None:
    line = sys.stdin.buffer.readline()
    order = json.loads(line)
    deadline = time.monotonic() + PATIENCE
    with socket.socket(socket.AF_UNIX) as connection:
        while connection.connect_ex(ADDRESS) and time.monotonic() < deadline:
            time.sleep(0.02)
        descriptors = array.array("i", [0 if order["has_stdin"] else os.open(os.devnull, os.O_RDONLY), 1])
        connection.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, descriptors)])
        connection.sendall(line)
        print(
            "imagepatch: started", connection.makefile(errors="replace").read(), file=sys.stderr, flush=True
        )
    # Each echo shows imagepatch that the program's output still reaches it.
    while echo := sys.stdin.buffer.read(1):
        os.write(2, echo)
    guard = {"__name__": "guard"}
    exec(order["guard"], guard)
    eval("stop_when_abandoned", guard)(f"IMAGEPATCH_CONTAINER={ADDRESS[1:]}")


if __name__ == "__main__":
    {"wait": wait, "hand_over": hand_over}[sys.argv[1]]()
