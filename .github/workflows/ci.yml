name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.15"]
    # The tests use Debian's packages, and start engines of their own.
    container:
      image: python:${{ matrix.python }}-bookworm
      options: --privileged --init --volume /var/lib/docker --volume /tmp
    env:
      DOCKER_HOST: unix:///run/ci-docker.sock
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - name: Start an engine
        run: |
          git config --global --add safe.directory "$PWD"
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends docker.io
          setsid dockerd --host "$DOCKER_HOST" >/tmp/dockerd.log 2>&1 &
          timeout 60 sh -c 'until docker info >/dev/null 2>&1; do sleep 1; done'
      - run: bash .ci/run
