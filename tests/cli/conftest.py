import pytest
from click.testing import CliRunner

from leastwise.cli.app import app
from tests.houses import houses


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in this process, in a folder with houses.csv and its model.json."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, stdin=None):
        result = CliRunner().invoke(app, list(arguments), stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    houses().write_csv("houses.csv")
    run("fit", "houses.csv", "--target", "price", "--save", "model.json")
    return run
