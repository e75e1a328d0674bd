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
## What was run, and what was not

**No smoke section has met its real server, nothing here has run on a GPU, and no recipe has been run on the
image named for it.** The smoke sections follow the servers' sources. If one does not fit your deployment,
write a recipe that `include`s the bundled one and has its own `smoke`.

`make catalogue` runs what each section below lists, on the published wheels:

- **Outcomes.** The recipe is planned on each release. Where it is `applied`, a second run changes nothing.
- **Probes.** The shipped file runs on the release's real code, with a CPU build of PyTorch, no weights and no
  container. It must fail with the reported error before the recipe, and pass after it. The releases' compiled
  kernels are left out. For SGLang, empty stand-ins take the place of Triton, FlashInfer, sgl-kernel, outlines
  and, in 0.4.9, vLLM; `torch.compile` does nothing.

## Variables of the smoke sections

| variable | meaning | default |
|---|---|---|
| `MODEL` | the model to serve | see each recipe |
| `GPUS` | the number of GPUs, and the tensor-parallel size | see each recipe |
| `HF_TOKEN` | a Hugging Face token, for gated models | none |
| `HF_CACHE` | a folder or volume on the engine's host that keeps the weights | the volume `huggingface` |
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
            "Outcomes tested",
            ". ".join(f"`{name}` on {releases(on)}" for name, on in outcomes.items()) + ".",
        )
    for probe in document.probes:
        needs = "needs a GPU in an image" if probe.gpu else "needs no GPU"
        yield "Probe", f"{probe.name} ({needs}). Run on {releases(checked['probed'])}."
    if smoke := document.smoke:
        defaults = dict(re.findall(r"\$\{(MODEL|GPUS):-(.*?)\}", str(smoke.command)))
        settings = " ".join(f"{name}={value}" for name, value in defaults.items())
        requests = "; ".join(str(request.name) for request in smoke.requests)
        yield "Smoke, never run on the real server", f"{requests}. Defaults: `{settings}`."
    else:
        yield "Smoke", "none."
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
