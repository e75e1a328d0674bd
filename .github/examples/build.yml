# Build a candidate on a CPU runner. The base is streamed, so the runner's disk does not matter.
name: Build a patched image

on:
  push:
    branches: [main]
    paths: [fixes/**]

permissions:
  contents: read
  packages: write

jobs:
  build:
    runs-on: ubuntu-24.04
    outputs:
      image: ${{ steps.build.outputs.image }}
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
          recipes: fixes
          tags: ${{ vars.IMAGE_REPOSITORY }}:candidate-${{ github.sha }}
          verify: static
          attest: "true"
