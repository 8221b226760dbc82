"""A Markdown extension that runs each tutorial, and puts the output and the plots under its code.

A page that starts with `<!-- tutorial -->` runs in a process and an empty folder of its own, as it
would for a reader, and any warning fails the build. A comment `<!-- figure: what it shows -->`
becomes the figure that was drawn last. A comment `<!-- assert ... -->` is run, which keeps the text
true to the results.
"""

import io
import re
import subprocess
import sys
import warnings
from base64 import b64encode
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
from markdown import Extension
from markdown.preprocessors import Preprocessor

STEP = re.compile(
    r"^```python\n(?P<code>.*?)^```$"
    r"|^<!-- (?P<check>assert .*?) -->$"
    r"|^<!-- figure: (?P<figure>.*?) -->$",
    re.MULTILINE | re.DOTALL,
)
STYLE = {"backend": "agg", "figure.constrained_layout.use": True, "savefig.dpi": 130}


class Tutorials(Extension):
    def extendMarkdown(self, md):
        md.preprocessors.register(TutorialRunner(md), "tutorials", 200)  # before all others


class TutorialRunner(Preprocessor):
    def run(self, lines):
        if lines[0] != "<!-- tutorial -->":
            return lines
        with TemporaryDirectory() as folder:
            copy = Path(folder, "tutorial.md")
            copy.write_text("\n".join(lines[1:]), encoding="utf-8")
            subprocess.run([sys.executable, __file__, copy], cwd=folder, check=True)
            return copy.read_text(encoding="utf-8").split("\n")


def run_in_place(page):
    namespace = {"__name__": "__main__"}

    def run(step):
        if step["code"]:
            return step[0] + printed_by(step["code"], page.name, namespace)
        if step["check"]:
            return printed_by(step["check"], f"{page.name}: {step['check']}", namespace)
        plt.savefig(picture := io.BytesIO(), format="png")
        plt.close("all")
        return (
            f"![{step['figure']}](data:image/png;base64,{b64encode(picture.getvalue()).decode()})"
        )

    with warnings.catch_warnings(action="error"), plt.rc_context(STYLE):
        page.write_text(STEP.sub(run, page.read_text(encoding="utf-8")), encoding="utf-8")


def printed_by(code, name, namespace):
    with redirect_stdout(io.StringIO()) as output:
        exec(compile(code, name, "exec"), namespace)
    text = output.getvalue().rstrip()
    return f"\n\n```{{.text .output .no-copy}}\n{text}\n```" if text else ""


if __name__ == "__main__":
    run_in_place(Path(sys.argv[1]))
