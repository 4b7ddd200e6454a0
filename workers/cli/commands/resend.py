import sys

import typer

from sketchwood.workers.cli.options import Broker, PipelinePath

app = typer.Typer()


@app.command()
def resend(pipeline: PipelinePath, broker: Broker) -> None:
    """Send the aggregator all state again, after it has missed some. Safe while workers run."""
    from sketchwood.schemas.pipeline import load_pipeline
    from sketchwood.workers.kafka.admin.resend import Resend
    from sketchwood.workers.kafka.connection import Connection

    loaded = load_pipeline(pipeline)
    job = Resend(loaded, Connection.from_environment(broker))
    for slot in job.run():
        print(f"Slot {slot + 1} of {job.changelog.partitions} is done.", file=sys.stderr)
    for name in map(str, loaded.definitions):
        print(f"{name}: sent {job.sent[name]:,} snapshots.")
    print("Queries work again once the aggregator has read them.")
