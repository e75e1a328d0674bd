# Fail, so that GitHub tells you, when a recipe has drifted or can go: today, or on the newer bases.
name: Plan against newer images

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read
  packages: read

jobs:
  plan:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        bases: [deployed, newer]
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
        id: plan
        with:
          command: plan
          recipes: fixes
          from: deploy
          # One a line, such as lmsysorg/sglang:latest
          move: ${{ matrix.bases == 'newer' && vars.NEWER_IMAGES || '' }}
      - name: Tell of the recipes that can go
        if: steps.plan.outputs.unneeded != ''
        env:
          BASES: ${{ matrix.bases }}
          UNNEEDED: ${{ steps.plan.outputs.unneeded }}
        run: |
          echo "::error::On the $BASES bases, no service needs: $UNNEEDED"
          exit 1
