"""Write docs/demo.svg from the real output of the demo's build. Run `make demo` first."""

import io
import os
import re
import subprocess
import sys
from pathlib import Path

from rich.console import Console
from rich.text import Text

ROOT = Path(__file__).resolve().parents[1]
ARGUMENTS = "build --recipe gemma4.yaml --image oci:base --output oci:patched:gemma4 --verify static"


def main() -> None:
    output = subprocess.run(
        [sys.executable, "-m", "imagepatch", *ARGUMENTS.split()],
        cwd=ROOT / "build/demo",
        env={**os.environ, "FORCE_COLOR": "1"},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout
    console = Console(record=True, width=112, file=io.StringIO())
    console.print(Text(f"$ imagepatch {ARGUMENTS}", "bold"), Text.from_ansi(output.rstrip()), sep="\n")
    picture = console.export_svg(title="", unique_id="demo").replace("<text ", '<text xml:space="preserve" ')
    # A README's pictures cannot load fonts from elsewhere.
    (ROOT / "docs/demo.svg").write_text(re.sub(r"\s*@font-face \{.*?\}", "", picture, flags=re.DOTALL))


if __name__ == "__main__":
    main()
