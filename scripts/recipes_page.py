"""Print docs/reference/recipes.md, from the bundled recipes and the releases that they are tested on."""

import re
import textwrap
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from imagepatch.recipe.load import Recipe, load_recipes

ROOT = Path(__file__).resolve().parents[1]

INTRODUCTION = """\
<!-- Generated: python scripts/recipes_page.py > docs/reference/recipes.md -->
# Bundled recipes

Fixes for real faults in inference servers. `imagepatch recipes` lists them, and `--recipe` takes their names.
Only `gemma4` pins an image; give the others yours.

```sh
imagepatch plan --recipe sglang-qwen2-vl-truncated-image --image pypi:sglang==0.3.5
MODEL=Qwen/Qwen2-VL-2B-Instruct imagepatch build --recipe qwen2-vl-small-image --image REPO@sha256:DIGEST
```
"""

METHOD = """
## How each recipe is tested

Each section below says what its recipe has met, in three ways. [Much has not been run](../tested.md).

- **Outcomes.** The recipe is planned on published wheels. Once `applied`, a second run changes nothing.
- **Probe.** The shipped file runs on a release's real code, with a CPU build of PyTorch, no weights and no
  container. It must fail with the reported error before the recipe, and pass after it. The releases' compiled
  kernels are left out. For SGLang, empty stand-ins take the place of Triton, FlashInfer, sgl-kernel, outlines
  and, in 0.4.9, vLLM; `torch.compile` does nothing.
- **Real server.** `imagepatch build` runs the recipe's own command and requests on the real server, on a CPU,
  with a tiny random model of the right architecture. The requests must fail on the base with the reported
  error, and pass on the result.

Every recipe sets `must_run`, and on its real server every edit is seen to run. `make catalogue` repeats the
first two kinds of test, and `make test-all-servers` the third.
[Contributing](../contributing.md#the-real-servers) says how those servers are made.

## Fitting a smoke section to your site

Set these variables, or [extend the section](proofs.md#fitting-another-recipes-smoke-to-your-site).

| variable | meaning | default |
|---|---|---|
| `MODEL` | the model to serve | see each recipe |
| `GPUS` | the number of GPUs, and the tensor-parallel size | see each recipe |
| `HF_TOKEN` | a Hugging Face token, for gated models | none |
| `HF_CACHE` | a folder or volume on the engine's host that keeps the weights | the volume `huggingface` |
| `PIL_FLAG` | in `gemma4`, how to ask for the PIL backend | `--disable-fast-image-processor` |

SGLang 1.0 refuses that default. For it, set `PIL_FLAG=--image-processor-backend=pil`.
"""


def header_fields(path: Path) -> list[tuple[str, str]]:
    """The `# Label: text` comments that open a recipe. Indented lines continue one."""
    header = path.read_text().partition("\nformat:")[0].replace("\n#   ", " ")
    return re.findall(r"^# ([A-Z][\w ]*): (.*)", header, re.MULTILINE)


def releases(names: Iterable[str]) -> str:
    return "; ".join(name.replace("==", " ").replace(",", " + ") for name in names)


def facts(recipe: Recipe, checked: dict[str, Any]) -> Iterator[tuple[str, str]]:
    document = recipe.document
    path = Path(document.origin.path)
    yield from ((label, text.replace("*", r"\*")) for label, text in header_fields(path))
    yield "Affected", checked["affected"]
    if document.image:
        yield "Image", f"`{document.image}`"
    if recipe.includes:
        yield "Includes", ", ".join(f"[{each.name}](#{each.name})" for each in recipe.includes)
    yield "Links", ", ".join(f"<{link}>" for link in document.links)
    if outcomes := checked.get("outcomes"):
        yield (
            "Outcomes",
            ". ".join(f"`{name}` on {releases(on)}" for name, on in outcomes.items()) + ".",
        )
    for probe in document.probes:
        needs = "needs a GPU in an image" if probe.gpu else "needs no GPU"
        yield "Probe", f"{probe.name} ({needs}). Run on {releases(checked['probed'])}."
    if smoke := document.smoke:
        defaults = dict(re.findall(r"\$\{(MODEL|GPUS):-(.*?)\}", str(smoke.command)))
        settings = " ".join(f"{name}={value}" for name, value in defaults.items())
        requests = "; ".join(str(request.name) for request in smoke.requests)
        yield "Smoke", f"{requests}. Defaults: `{settings}`."
    else:
        yield "Smoke", "none."
    yield "Real server", checked["served"]
    if note := checked.get("note"):
        yield "Notes", note


def main() -> None:
    table = tomllib.loads((ROOT / "tests/catalogue/checked.toml").read_text())
    print(INTRODUCTION)
    print("| recipe | affected |\n|---|---|")
    for name, checked in table.items():
        print(f"| [{name}](#{name}) | {checked['affected']} |")
    print(METHOD, end="")
    for name, checked in table.items():
        recipe = load_recipes([str(ROOT / "recipes" / f"{name}.yaml")])[-1]
        print(f"\n## {name}\n\n{recipe.document.summary} ([recipe](../../recipes/{name}.yaml))\n")
        for label, text in facts(recipe, checked):
            line = f"- **{label}:** {text}"
            print(
                textwrap.fill(
                    line, 110, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
                )
            )


if __name__ == "__main__":
    main()
