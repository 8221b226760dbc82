"""gpcal and its peers side by side: quality on real scores, and cost as the input grows."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from experiments._run import Run


def main(run: "Run") -> None:
    from experiments._benchmark._main import main  # needs the extra, which `_contenders` does not

    main(run)
