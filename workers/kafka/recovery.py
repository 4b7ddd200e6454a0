"""What to do when a pipeline's own topics are gone or damaged: always the step that destroys least."""

from sketchwood.schemas.definitions import Definition, users_for
from sketchwood.schemas.pipeline import Pipeline
from sketchwood.workers.kafka.admin.watermarks import watermarks
from sketchwood.workers.kafka.layout import Layout
from sketchwood.workers.kafka.topics import BrokerError, Topics

RESTART_AND_RESEND = "Nothing is lost: start the workers again, and then run `sketchwood resend`."


def rebuild_aggregator(pipeline: Pipeline) -> str:
    return (
        f'Nothing is lost: stop the workers, delete topic "{Layout(pipeline.name).changelog("aggregate")}", '
        "start them again, and then run `sketchwood resend`."
    )


def missing_pages(pipeline: Pipeline, definition: Definition) -> str:
    changelog = Layout(pipeline.name).changelog("aggregate")
    return f'{definition}: stored pages are missing from topic "{changelog}". {rebuild_aggregator(pipeline)}'


def recount_input(pipeline: Pipeline, topics: Topics, *, is_deleted: bool) -> str:
    """For an ingest changelog that is deleted or damaged. Only the input can stand in for it."""
    changelog = Layout(pipeline.name).changelog("ingest")
    start = (
        "start the workers" if is_deleted else f'stop the workers, delete topic "{changelog}", and start them'
    )
    recount = f"{start} again: they count them afresh. Once they are running, run `sketchwood resend`."
    try:
        shortened = _shortened_inputs(pipeline, topics)
    except BrokerError:  # `resend` needs no right on the inputs
        return f"If the inputs still have all their records, {recount}"
    if not shortened:
        return f"The inputs still have all their records, so {recount}"
    return (
        f'Topic "{shortened[0]}" may no longer have all that was counted. Queries by --broker still answer. '
        "To count what is left, start over with `sketchwood reset`."
    )


def _shortened_inputs(pipeline: Pipeline, topics: Topics) -> list[str]:
    names = {user.stream.topic for definition in pipeline.definitions for user in users_for(definition)}
    return [
        topic.name
        for topic in filter(None, map(topics.find, sorted(names)))
        if "compact" in topics.settings(topic.name).get("cleanup.policy", "")
        or any(first for first, _ in watermarks(topics, topic))
    ]
