# Fail when a deployed service lacks a fix.
name: Audit the fleet

on:
  pull_request:
    paths: [deploy/**, fixes/**]
  schedule:
    - cron: "43 4 * * *"

permissions:
  contents: read
  packages: read

jobs:
  audit:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.IMAGEPATCH_REPOSITORY }}
          ref: ${{ vars.IMAGEPATCH_REF }}
          path: .imagepatch-src
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install --quiet -c .imagepatch-src/constraints.txt ./.imagepatch-src
      - uses: actions/cache@v4
        with:
          path: ~/.cache/imagepatch
          key: imagepatch-${{ github.workflow }}-${{ github.run_id }}
          restore-keys: imagepatch-${{ github.workflow }}-
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ secrets.GITHUB_TOKEN }}
      - name: Audit
        # Naming the shell turns on pipefail, so that tee does not hide a failure.
        shell: bash
        run: imagepatch audit --require fixes --from deploy --format markdown | tee -a "$GITHUB_STEP_SUMMARY"
