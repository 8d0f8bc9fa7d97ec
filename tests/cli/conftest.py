import pytest
from click.testing import CliRunner

from leastwise.cli.app import app
from leastwise.kernels import jit
from tests.houses import houses


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in this process, in a folder with houses.csv and its model.json."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(jit, "prefer_quick_start", lambda: None)  # it would outlast the test

    def run(*arguments, status=0, stdin=None):
        result = CliRunner().invoke(app, list(arguments), stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    houses().write_csv("houses.csv")
    run("fit", "houses.csv", "--target", "price", "--save", "model.json")
    return run
