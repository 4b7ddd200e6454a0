"""Runs a command in this process, which is much quicker than starting one."""

from typer.testing import CliRunner

from sketchwood.workers.cli.main import build_app


def invoke(*arguments, exit_code=0, **options):
    """A user's mistake is raised, as the `SketchwoodError` that `main` would print."""
    result = CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False, **options)
    assert result.exit_code == exit_code, result.output
    return result
