name: imagepatch
description: Test or plan recipes, build and push a patched image, or roll fixes out to deployment files.

inputs:
  command:
    description: build, rollout, plan or test. The last two push nothing.
    default: build
  recipes:
    description: Recipe files, folders or bundled names, one a line.
    required: true
  tags:
    description: For build, names to push the image under, one a line. Log in to the registry first.
    default: ""
  image:
    description: The base, instead of the one that the recipes pin. plan takes several, one a line.
    default: ""
  from:
    description: For rollout and plan, deployment files or folders, one a line.
    default: ""
  to:
    description: For rollout, the REGISTRY/PREFIX to push under. Log in to the registry first.
    default: ""
  move:
    description: For rollout and plan, newer bases as NEW or OLD=NEW, one a line.
    default: ""
  write:
    description: Whether rollout changes the deployment files, true or false.
    default: "false"
  verify:
    description: all, cpu or static.
    default: all
  platform:
    description: The platform to take from an index, or all.
    default: ""
  attest:
    description: Whether to attach the report to the image, true or false.
    default: "false"
  must-run:
    description: Whether every edit to Python code must be seen to run in a proof, true or false.
    default: "false"
  junit:
    description: A file to write the checks to, as JUnit XML.
    default: ""
  insecure-registry:
    description: Registries that may be reached over plain HTTP, one a line.
    default: ""
  flags:
    description: Any other arguments of the command, one a line, such as --skip=redis.
    default: ""

outputs:
  digest:
    description: After build, the digest of the pushed image.
    value: ${{ steps.build.outputs.digest }}
  image:
    description: After build, the first tag with its digest, ready to deploy or verify.
    value: ${{ steps.build.outputs.image }}
  changed:
    description: With from, whether any service is to get another image, true or false.
    value: ${{ steps.build.outputs.changed }}
  complete:
    description: With from, false if a service must be changed by hand, and otherwise true.
    value: ${{ steps.build.outputs.complete }}
  unneeded:
    description: With from, the names of the recipes that no service needs.
    value: ${{ steps.build.outputs.unneeded }}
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
        key: imagepatch-${{ github.run_id }}-${{ github.run_attempt }}-${{ github.job }}-${{ inputs.command }}
        restore-keys: imagepatch-
    - name: Run imagepatch
      id: build
      shell: bash
      env:
        IMAGEPATCH_CACHE: ${{ runner.temp }}/imagepatch-cache
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_RECIPES: ${{ inputs.recipes }}
        INPUT_TAGS: ${{ inputs.tags }}
        INPUT_IMAGE: ${{ inputs.image }}
        INPUT_FROM: ${{ inputs.from }}
        INPUT_TO: ${{ inputs.to }}
        INPUT_MOVE: ${{ inputs.move }}
        INPUT_WRITE: ${{ inputs.write }}
        INPUT_VERIFY: ${{ inputs.verify }}
        INPUT_PLATFORM: ${{ inputs.platform }}
        INPUT_ATTEST: ${{ inputs.attest }}
        INPUT_MUST_RUN: ${{ inputs.must-run }}
        INPUT_JUNIT: ${{ inputs.junit }}
        INPUT_INSECURE_REGISTRY: ${{ inputs.insecure-registry }}
        INPUT_FLAGS: ${{ inputs.flags }}
      # With exec, the signal that cancels a job reaches imagepatch.
      run: exec "$RUNNER_TEMP/imagepatch/bin/python" -I "$GITHUB_ACTION_PATH/build.py"
