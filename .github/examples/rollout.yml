# From a change of the recipes to a pull request that deploys it. A pull request itself is only planned.
name: Roll out the fixes

on:
  pull_request:
    paths: [fixes/**, deploy/**]
  push:
    branches: [main]
    paths: [fixes/**, deploy/**]
  workflow_dispatch:
    inputs:
      move:
        description: A newer base, such as lmsysorg/sglang:v0.5.10
        default: ""

concurrency: rollout-${{ github.ref }}

permissions:
  contents: read
  packages: read

jobs:
  plan:
    runs-on: ubuntu-24.04
    outputs:
      changed: ${{ steps.plan.outputs.changed }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.IMAGEPATCH_REPOSITORY }}
          ref: ${{ vars.IMAGEPATCH_REF }}
          path: .imagepatch-src
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ secrets.GITHUB_TOKEN }}
      - uses: ./.imagepatch-src/.github/actions/build
        with:
          command: test
          recipes: fixes
      - uses: ./.imagepatch-src/.github/actions/build
        id: plan
        with:
          command: plan
          recipes: fixes
          from: deploy
          move: ${{ inputs.move }}

  # Any copying of layers happens here, on a cheap runner. No file names these images until they are proved.
  build:
    needs: plan
    if: github.event_name != 'pull_request' && needs.plan.outputs.changed == 'true'
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.IMAGEPATCH_REPOSITORY }}
          ref: ${{ vars.IMAGEPATCH_REF }}
          path: .imagepatch-src
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ secrets.GITHUB_TOKEN }}
      - uses: ./.imagepatch-src/.github/actions/build
        id: build
        with:
          command: rollout
          recipes: fixes
          from: deploy
          move: ${{ inputs.move }}
          to: ${{ vars.IMAGE_PREFIX }}
          verify: static
      - name: Stop before the approval if a service would stay without its fixes
        if: steps.build.outputs.complete != 'true'
        run: exit 1

  prove:
    needs: build
    # Give this environment required reviewers. That is the approval.
    environment: gpu-proofs
    runs-on: ${{ vars.GPU_RUNNER }}
    timeout-minutes: 240
    permissions:
      contents: write
      packages: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.IMAGEPATCH_REPOSITORY }}
          ref: ${{ vars.IMAGEPATCH_REF }}
          path: .imagepatch-src
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ secrets.GITHUB_TOKEN }}
      - uses: ./.imagepatch-src/.github/actions/build
        id: rollout
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
        with:
          command: rollout
          recipes: fixes
          from: deploy
          move: ${{ inputs.move }}
          to: ${{ vars.IMAGE_PREFIX }}
          attest: "true"
          write: "true"
          junit: ${{ runner.temp }}/junit.xml
      - name: Stop if a service would stay without its fixes
        if: steps.rollout.outputs.complete != 'true'
        run: exit 1
      - name: Open the pull request
        env:
          GH_TOKEN: ${{ secrets.GITHUB_TOKEN }}
        run: |
          branch="rollout-$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT"
          git switch --create "$branch"
          git -c user.name=imagepatch -c user.email=imagepatch@example.invalid commit --all \
            --message "Deploy the patched images" \
            --message "The proofs: $GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"
          git push origin "$branch"
          gh pr create --fill --base "$GITHUB_REF_NAME" --head "$branch"
      - uses: actions/upload-artifact@v4
        if: always()
        # The pull request may be open by now, and a failed job would say that it was not.
        continue-on-error: true
        with:
          name: proofs
          path: ${{ runner.temp }}/junit.xml
