name: imagepatch build
description: Patch a pinned image with recipes, prove the fix, push it, and output its digest.

inputs:
  recipes:
    description: Recipe files, folders or bundled names, one a line.
    required: true
  tags:
    description: Names to push the image under, one a line. Log in to the registry first.
    required: true
  image:
    description: The base, instead of the one that the recipes pin.
    default: ""
  verify:
    description: all, cpu or static.
    default: all
  platform:
    description: The platform to take from an index, or all.
    default: linux/amd64
  attest:
    description: Whether to attach the report to the image, true or false.
    default: "false"
  must-run:
    description: Whether every edit to Python code must be seen to run in a proof, true or false.
    default: "false"

outputs:
  digest:
    description: The digest of the pushed image.
    value: ${{ steps.build.outputs.digest }}
  image:
    description: The first tag with its digest, ready to deploy or verify.
    value: ${{ steps.build.outputs.image }}
  report:
    description: The path of the JSON report.
    value: ${{ steps.build.outputs.report }}

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v5
      id: python
      with:
        python-version: "3.12"
        update-environment: false
    - name: Install imagepatch
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        checkout="$GITHUB_ACTION_PATH/../../.."
        "$PYTHON" -m venv "$RUNNER_TEMP/imagepatch"
        "$RUNNER_TEMP/imagepatch/bin/python" -m pip install --quiet -c "$checkout/constraints.txt" "$checkout"
    - uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/imagepatch-cache
        # A saved cache is never updated, so each run saves its own and restores the latest.
        key: imagepatch-${{ github.run_id }}-${{ github.run_attempt }}-${{ github.job }}
        restore-keys: imagepatch-
    - name: Build
      id: build
      shell: bash
      env:
        IMAGEPATCH_CACHE: ${{ runner.temp }}/imagepatch-cache
        INPUT_RECIPES: ${{ inputs.recipes }}
        INPUT_TAGS: ${{ inputs.tags }}
        INPUT_IMAGE: ${{ inputs.image }}
        INPUT_VERIFY: ${{ inputs.verify }}
        INPUT_PLATFORM: ${{ inputs.platform }}
        INPUT_ATTEST: ${{ inputs.attest }}
        INPUT_MUST_RUN: ${{ inputs.must-run }}
      # With exec, the signal that cancels a job reaches the build.
      run: exec "$RUNNER_TEMP/imagepatch/bin/python" -I "$GITHUB_ACTION_PATH/build.py"
