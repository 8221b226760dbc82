import pytest

from gpcal._cli import main


@pytest.fixture
def gp(capsys):
    """Runs a command, checks its status, and returns what it printed."""

    def run(line, *more, status=0):
        assert main([*line.split(), *more]) == status
        return capsys.readouterr()

    return run
