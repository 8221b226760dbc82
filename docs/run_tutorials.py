"""A MkDocs hook that runs each tutorial, and puts the output and the plots under its code.

A page runs in a process and an empty folder of its own, as it would for a reader, and any warning
fails the build. A comment `<!-- figure: what it shows -->` becomes the figure that was drawn last,
and a comment `<!-- assert ... -->` is run, which keeps the text true to the results.
"""

import io
import re
import subprocess
import sys
import warnings
from contextlib import redirect_stdout
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
from mkdocs.structure.files import File

STEP = re.compile(
    r"^```python\n(?P<code>.*?)^```$"
    r"|^<!-- (?P<check>assert .*?) -->$"
    r"|^<!-- figure: (?P<figure>.*?) -->$",
    re.MULTILINE | re.DOTALL,
)
STYLE = {"backend": "agg", "figure.constrained_layout.use": True, "savefig.dpi": 130}


def on_page_markdown(markdown, page, config, files):
    if not page.file.src_uri.startswith("tutorials/"):
        return markdown
    with TemporaryDirectory() as folder:
        copy = Path(folder, f"{page.file.name}.md")
        copy.write_text(markdown, encoding="utf-8")
        subprocess.run([sys.executable, __file__, copy], cwd=folder, check=True)
        for figure in Path(folder).glob("*.png"):
            uri = f"tutorials/{figure.name}"
            files.append(File.generated(config, uri, content=figure.read_bytes()))
        return copy.read_text(encoding="utf-8")


def run_in_place(page):
    namespace, numbers = {"__name__": "__main__"}, count(1)

    def run(step):
        if step["code"]:
            return step[0] + printed_by(step["code"], page.name, namespace)
        if step["check"]:
            return printed_by(step["check"], f"{page.name}: {step['check']}", namespace)
        name = f"{page.stem}-{next(numbers)}.png"
        plt.savefig(name)
        plt.close("all")
        return f"![{step['figure']}]({name})"

    with warnings.catch_warnings(action="error"), plt.rc_context(STYLE):
        page.write_text(STEP.sub(run, page.read_text(encoding="utf-8")), encoding="utf-8")


def printed_by(code, name, namespace):
    with redirect_stdout(io.StringIO()) as output:
        exec(compile(code, name, "exec"), namespace)
    text = output.getvalue().rstrip()
    return f"\n\n```{{.text .output .no-copy}}\n{text}\n```" if text else ""


if __name__ == "__main__":
    run_in_place(Path(sys.argv[1]))
