"""Asks a pipeline from Python, as the commands do."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from sketchwood.schemas.answers import Answer
from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.parameters import GivenParameters, parameters_of
from sketchwood.schemas.pipeline import Pipeline, load_pipeline
from sketchwood.workers.client.backend import Backend
from sketchwood.workers.client.remote import Remote

if TYPE_CHECKING:
    from sketchwood.workers.client.models import GlobalModel

__all__ = ["Client"]


class Client:
    """Give one source: the `state` that `run` left, a worker's `url`, or Kafka's `broker`.

    With `url`, the pipeline may be left out. `token` is the worker's, and by default SKETCHWOOD_TOKEN.
    """

    def __init__(
        self,
        pipeline: Pipeline | Path | str | None = None,
        *,
        state: Path | str | None = None,
        url: str | None = None,
        broker: str | None = None,
        token: str | None = None,
    ) -> None:
        self._pipeline = pipeline if isinstance(pipeline, Pipeline | None) else load_pipeline(pipeline)
        self.backend = _backend(self._pipeline, state, url, broker, token)

    @property
    def pipeline(self) -> Pipeline:
        if self._pipeline is None:
            raise SketchwoodError("this needs the pipeline file. Give it as the first argument.")
        return self._pipeline

    def query(self, sql: str, parameters: GivenParameters = None) -> Answer:
        """`parameters` is a list of values for `?` and `$1`, or a dict of them for `$name`."""
        try:
            sql.encode()
        except UnicodeEncodeError as error:  # it would match nothing, and give a count of 0
            raise SketchwoodError("the query is not valid UTF-8. Check the terminal's encoding.") from error
        return self.backend.query(sql, parameters_of(parameters))

    def frame(self, sql: str, parameters: GivenParameters = None) -> Any:
        """A pandas data frame. A column that can hold estimates is followed by NAME_low and NAME_high."""
        from sketchwood.workers.client.frames import frame_of

        return frame_of(self.query(sql, parameters))

    def export(self, sql: str, parameters: GivenParameters = None) -> bytes:
        """Standard DataSketches bytes, for SQL such as SELECT theta_sketch(user) FROM visits."""
        return self.query(sql, parameters).sketch()

    def describe(self, model: str) -> dict[str, Any]:
        """What `sketchwood model --json` prints."""
        return self.backend.describe(model)

    def compare(self, model: str, other: str) -> dict[str, Any]:
        """Two models' scores on the same rows."""
        from sketchwood.workers.models.scores.comparison import compare

        return compare([(self.backend.definition(name), self.describe(name)) for name in (model, other)])

    def model(self, name: str) -> "GlobalModel":
        """The newest global model, to score rows in this process."""
        from sketchwood.workers.client.models import GlobalModel

        return GlobalModel(self.backend.definition(name), self.backend)


def _backend(
    pipeline: Pipeline | None,
    state: Path | str | None,
    url: str | None,
    broker: str | None,
    token: str | None,
) -> Backend:
    if [state, url, broker].count(None) != 2:
        raise SketchwoodError("give exactly one of --state DIR, --url URL and --broker HOST:PORT.")
    if url is not None:
        return Remote(pipeline, url, token)
    if pipeline is None:
        raise SketchwoodError("only --url needs no pipeline file. Give it as the first argument.")
    from sketchwood.workers.client.direct import Direct

    if state is not None:
        from sketchwood.workers.agents.clock import wall_clock
        from sketchwood.workers.agents.local.folder import local_view

        return Direct(pipeline, lambda: local_view(pipeline, Path(state), wall_clock()))
    from sketchwood.workers.kafka.changelog_view import changelog_view
    from sketchwood.workers.kafka.connection import Connection

    connection = Connection.from_environment(str(broker))
    return Direct(pipeline, lambda: changelog_view(pipeline, connection))
