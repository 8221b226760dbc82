"""The parts of a self-contained page. It has no script, loads nothing, and escapes every text."""

from base64 import b64encode
from collections.abc import Iterable
from html import escape
from io import BytesIO

from matplotlib.figure import Figure

from gpcal import __version__
from gpcal._utils.files import PathLike, write_atomically

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 72rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }}
.answer {{ background: #e8f2f8; border-left: 4px solid #0072b2; padding: .1rem 1rem }}
table {{ border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }}
th, td {{ padding: .3rem .45rem; text-align: right; border-bottom: 1px solid #ddd }}
td, thead {{ overflow-wrap: normal }}
.words td, .words th {{ text-align: left }}
th:first-child {{ text-align: left; min-width: 6.2rem }}
@media (max-width: 62rem) {{
  .wide, .wide tbody, .wide th {{ display: block }}
  .wide thead {{ display: none }}
  .wide tr {{ display: grid; grid-template-columns: repeat(auto-fill, minmax(9.5rem, 1fr));
             padding: .4rem 0; border-bottom: 1px solid #ddd }}
  .wide th {{ grid-column: 1 / -1; border: 0; font-size: 16px }}
  .wide td {{ text-align: left; border: 0 }}
  .wide td:empty {{ display: none }}
  .wide td::before {{ content: attr(data-title); display: block; color: #555; font-size: 12px }}
}}
dl {{ font-size: 14px; color: #555 }}
dt {{ float: left; font-weight: 600; margin-right: .5em }}
dd {{ margin: 0 }}
figure {{ margin: 1.5rem 0 }}
img {{ max-width: 100% }}
figcaption, footer, .note {{ color: #555; font-size: 14px }}
</style>
<h1>{title}</h1>
{body}
<footer>Written by gpcal {version}</footer>
</html>
"""


def write_page(path: PathLike, title: str, body: str) -> None:
    page = PAGE.format(title=escape(title), body=body, version=__version__)
    with write_atomically(path) as file:
        file.write(page.encode(errors="replace"))


def section(title: str, *parts: str) -> str:
    return f"<h2>{escape(title)}</h2>" + "".join(parts)


def sentences(notes: Iterable[str]) -> list[str]:
    return [f"{note[0].upper()}{note[1:]}." for note in notes]


def paragraphs(*texts: str) -> str:
    return "".join(f"<p>{escape(text)}</p>" for text in texts)


def table(rows: list[list[str]], style: str = "", most_narrow: int = 3) -> str:
    """On a phone, each row of more than `most_narrow` cells becomes a card."""
    head = "".join(f'<th scope="col">{escape(title)}</th>' for title in rows[0])
    body = "\n".join(
        f'<tr><th scope="row">{escape(name)}</th>'
        + "".join(
            f'<td data-title="{escape(title)}">{escape(cell)}</td>'
            for title, cell in zip(rows[0][1:], cells, strict=True)
        )
        + "</tr>"
        for name, *cells in rows[1:]
    )
    kind = "wide" if len(rows[0]) > most_narrow else "narrow"
    classes = f"{kind} {style}".strip()
    return f'<table class="{classes}"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'


def image(figure: Figure, caption: str) -> str:
    picture = BytesIO()
    figure.savefig(picture, format="png", dpi=150)
    source = "data:image/png;base64," + b64encode(picture.getvalue()).decode()
    return (
        f'<figure><img src="{source}" width="{figure.get_figwidth() * 100:.0f}" '
        f'alt="{escape(caption)}"><figcaption>{escape(caption)}</figcaption></figure>'
    )
