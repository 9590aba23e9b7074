import pytest

from unmar._cli.main import main


@pytest.fixture
def unmar_cli(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder; return its exit status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, "".join(capsys.readouterr())

    return run


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes most of a small run's time, and has tests of its own."""
    monkeypatch.setattr("unmar._report.page.Page.figure", lambda *args, **options: None)
