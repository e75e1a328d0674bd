"""`python -m tests.real_servers.images NAME...` makes images, and prints a location of each for `--image`."""

import argparse
import sys

import docker

from tests.real_servers.images import SERVERS, make_image, obstacle
from tests.support.engines import connect

parser = argparse.ArgumentParser(prog="python -m tests.real_servers.images")
parser.add_argument("names", nargs="+", choices=SERVERS)
names = parser.parse_args().names
if problem := obstacle():
    sys.exit(f"error: {problem}")
try:
    engine = connect()
except docker.errors.DockerException:
    sys.exit("error: no container engine answers: start Docker, or set DOCKER_HOST to Podman's socket")
for name in names:
    print(make_image(engine, name))
