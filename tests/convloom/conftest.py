import pytest

from convloom.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """The command line, in an empty folder: its exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments):
        with pytest.raises(SystemExit) as end:
            main([str(argument) for argument in arguments])
        return end.value.code, *capsys.readouterr()

    return invoke
