import sys

from tests.support.programs import run

SCRIPT = """
import sys
from imagepatch.cli.deferring import defer_import
defer_import("paramiko")
from docker.transport import sshconn
print("paramiko.client" in sys.modules, sshconn.paramiko.SSHClient.__module__)
"""


def test_docker_imports_paramiko_only_when_it_uses_it():
    assert run(sys.executable, "-c", SCRIPT).split() == ["False", "paramiko.client"]
