"""Run the benchmarks and put each one's first table into docs/benchmarks.md.

Usage: python bench.py [NAME...]. A table whose peer is missing stays as it was.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).resolve().parent.parent / "docs" / "benchmarks.md"
TABLE = r"(?:^\|.*\n)+"
CAPTION = r"(?:\nMeasured on .*\n)?"


def caption() -> str:
    """The processor, as Linux names it."""
    facts = dict(re.findall(r"^(.*?)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    vectors = "with" if "avx512f" in facts["flags"] else "without"
    name = f"{facts['model name']}, family {facts['cpu family']}"
    return f"\nMeasured on {name}, {vectors} AVX-512.\n"


def measure(name: str, cases: str) -> str | None:
    command = [os.environ.get("CARGO", "cargo"), "bench", "--locked", "--bench", name, "--"]
    output = subprocess.run(command + cases.split(), stdout=subprocess.PIPE, text=True, check=True)
    print(output.stdout)
    table = re.search(TABLE, output.stdout, re.MULTILINE)
    is_whole = table and "skipped" not in table[0] and table[0].count("\n") > 2
    return table[0] if table and is_whole else None


if __name__ == "__main__":
    for marker, name, cases in re.findall(r"(<!-- bench (\w+)(.*?) -->\n)", PAGE.read_text()):
        if sys.argv[1:] and name not in sys.argv[1:]:
            continue
        table = measure(name, cases)
        if table is None:
            print(f"{name}: a peer or the data are missing, so its table stays", file=sys.stderr)
            continue
        before, after = PAGE.read_text().split(marker)
        rest = re.sub(TABLE + CAPTION, "", after, count=1, flags=re.MULTILINE)
        PAGE.write_text(before + marker + table + caption() + rest)
