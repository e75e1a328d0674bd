# Prove a candidate on a GPU runner, and give that very digest the production tag.
name: Verify and promote

on:
  workflow_dispatch:
    inputs:
      image:
        description: The candidate, with its digest
        required: true
  workflow_call:
    inputs:
      image:
        type: string
        required: true
    secrets:
      HF_TOKEN:
        required: false

permissions:
  contents: read
  packages: write

concurrency: promote

jobs:
  promote:
    runs-on: ${{ vars.GPU_RUNNER }}
    timeout-minutes: 120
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
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ secrets.GITHUB_TOKEN }}
      - name: Verify, then promote
        env:
          CANDIDATE: ${{ inputs.image }}
          PRODUCTION: ${{ vars.IMAGE_REPOSITORY }}:production
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
        run: exec imagepatch verify --recipe fixes --tag "$PRODUCTION" --push --attest --junit junit.xml -- "$CANDIDATE"
      - uses: actions/upload-artifact@v4
        if: always()
        # The tag may have moved by now, and a failed job would say that it had not.
        continue-on-error: true
        with:
          name: proofs
          path: junit.xml
