import json
from base64 import b64encode
from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from sketchwood.schemas.text import printable
from sketchwood.workers.cli.options import Broker, Json, PipelinePath

if TYPE_CHECKING:
    from sketchwood.schemas.dead_letters import DeadLetter

app = typer.Typer()

_SHOWN_BYTES = 200


@app.command("dead-letters")
def dead_letters(
    pipeline_path: PipelinePath,
    broker: Broker,
    resend: Annotated[
        bool,
        typer.Option("--resend", help="Send those that the pipeline can now read to their topics again."),
    ] = False,
    every: Annotated[
        bool, typer.Option("--records", help="Print each of them whole, as a line of JSON, and no summary.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List the records that could not be read, by reason, or send them again after a fix."""
    from sketchwood.schemas.pipeline import load_pipeline
    from sketchwood.schemas.records.rows import cause_of
    from sketchwood.workers.kafka.admin.dead_letters import DeadLetters
    from sketchwood.workers.kafka.connection import Connection

    letters = DeadLetters(load_pipeline(pipeline_path), Connection.from_environment(broker))
    counts: Counter[tuple[str, str]] = Counter()
    examples: dict[tuple[str, str], DeadLetter] = {}
    resent = 0
    for sent, waiting in letters.resend() if resend else ((0, lot) for lot in letters.waiting()):
        resent += sent
        for letter in waiting:
            if every:
                print(json.dumps(_whole(letter)))
            group = letter.origin.stream, cause_of(letter.reason)
            counts[group] += 1
            examples.setdefault(group, letter)
    if every:
        return
    if as_json:
        reasons = [
            {"stream": stream, "reason": cause, "count": count, "example": _whole(examples[stream, cause])}
            for (stream, cause), count in counts.most_common()
        ]
        totals = {"waiting": counts.total(), "resent": resent, "resent_before": letters.already_resent}
        print(json.dumps(totals | {"reasons": reasons}))
        return
    for group, count in counts.most_common():
        print(_paragraph(group[1], count, examples[group]))
    summary = f"Sent {resent:,} again. Left waiting:" if resend else "Dead letters waiting:"
    print(f"{summary} {counts.total():,}. Sent again before: {letters.already_resent:,}.")


def _paragraph(cause: str, count: int, example: "DeadLetter") -> str:
    origin, value = example.origin, example.original.value or b""
    shown = value[:_SHOWN_BYTES].decode(errors="backslashreplace") + "..." * (len(value) > _SHOWN_BYTES)
    lines = [
        f"{count:>9,}  {origin.stream}: {cause}",
        f"{'':9}  first at partition {origin.partition}, offset {origin.offset}: {example.reason}",
        f"{'':9}  {shown}",
    ]
    return "\n".join(map(printable, lines))


def _whole(letter: "DeadLetter") -> dict[str, object]:
    entry = letter.origin._asdict() | {"reason": letter.reason}
    for name, data in (("key", letter.original.key), ("value", letter.original.value)):
        try:
            entry[name] = None if data is None else data.decode()
        except UnicodeDecodeError as error:
            entry[f"{name}_base64"] = b64encode(error.object).decode()
    return entry
