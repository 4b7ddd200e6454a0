import json
import shlex
from collections import defaultdict
from typing import Annotated

import typer

from sketchwood.workers.cli.options import Json, PipelinePath, RoleName, Roles

app = typer.Typer()


@app.command()
def topics(
    pipeline_path: PipelinePath,
    partitions: Annotated[int, typer.Option(min=1, help="The inputs' largest partition count.")],
    principal: Annotated[str, typer.Option(help="Who the workers log in as.")] = "User:sketchwood",
    role: Roles = None,
    as_json: Json = False,
) -> None:
    """Print the topics and ACLs that workers need, as a script for an administrator."""
    from sketchwood.schemas.pipeline import load_pipeline
    from sketchwood.workers.kafka.admin.needs import needed_rights, needed_topics

    pipeline = load_pipeline(pipeline_path)
    needed, rights = needed_topics(pipeline, partitions), needed_rights(pipeline, role or list(RoleName))
    if as_json:
        print(json.dumps({"topics": [t._asdict() for t in needed], "acls": [r._asdict() for r in rights]}))
        return
    print("# Run it with the tools' own options, such as: sh FILE --bootstrap-server HOST:PORT")
    print("# Only cleanup.policy and the partitions are required. Take out a setting that is refused.")
    print("set -e")
    for name, count, settings in needed:
        options = [word for setting in settings.items() for word in ("--config", "=".join(setting))]
        words = ["--create", "--if-not-exists", f"--topic={name}", f"--partitions={count}", *options]
        print('kafka-topics.sh "$@"', shlex.join(words))
    operations = defaultdict(list)
    for operation, resource, name in rights:
        operations[f"--{resource}={name}"].append(f"--operation={operation}")
    for target, allowed in operations.items():
        print('kafka-acls.sh "$@"', shlex.join(["--add", f"--allow-principal={principal}", target, *allowed]))
