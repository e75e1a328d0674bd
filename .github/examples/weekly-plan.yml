# Learn each week whether the recipes still fit newer images, or have retired.
name: Plan against newer images

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  plan:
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
      - name: Plan
        env:
          # One a line, such as lmsysorg/sglang:latest
          IMAGES: ${{ vars.NEWER_IMAGES }}
        run: |
          read -r -d '' -a images <<<"${IMAGES//$'\r'/}" || true
          imagepatch plan --recipe fixes "${images[@]/#/--image=}"
