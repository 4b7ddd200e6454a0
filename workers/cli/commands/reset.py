import sys
from typing import Annotated

import typer

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.workers.cli.options import Broker, PipelinePath

app = typer.Typer()


@app.command()
def reset(
    pipeline: PipelinePath,
    broker: Broker,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")] = False,
) -> None:
    """Delete a pipeline's state, so that workers start over. Input and output topics stay."""
    from sketchwood.schemas.pipeline import load_pipeline
    from sketchwood.workers.kafka.admin.reset import Reset
    from sketchwood.workers.kafka.connection import Connection

    loaded = load_pipeline(pipeline)
    plan = Reset(loaded, Connection.from_environment(broker))
    if plan.topics:
        lines = [f'This deletes every rollup, model and dead letter of "{loaded.name}" at {broker}:']
        lines += [f"  {topic}" for topic in plan.topics]
        for topic, offsets in plan.dropped_input().items():
            lines.append(
                f'Topic "{topic}" no longer has its first {offsets:,} offsets: they are not counted again.'
            )
        print("\n".join(lines), file=sys.stderr)
        if not yes and not _confirmed():
            raise SketchwoodError("not confirmed, so nothing was deleted. In a script, pass --yes.")
    plan.run()
    if plan.topics:
        print(f'Pipeline "{loaded.name}" is reset. Workers start from the oldest input that Kafka has.')
    else:
        print(f'Pipeline "{loaded.name}" has no state at {broker}.')


def _confirmed() -> bool:
    try:
        return typer.confirm("Delete them?", err=True)
    except typer.Abort:
        return False
