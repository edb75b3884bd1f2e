from types import SimpleNamespace

import pytest

from hornbill.cli import main


@pytest.fixture
def run(capsys, caplog):
    """The command, in this process."""

    def command(*words):
        caplog.clear()
        code = main([str(word) for word in words])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=caplog.text + err)

    return command
