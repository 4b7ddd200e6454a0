import json
from base64 import b64encode
from collections import Counter
from itertools import chain
from typing import TYPE_CHECKING, Annotated

import typer

from sketchwood.schemas.errors import SketchwoodError
from sketchwood.schemas.text import printable
from sketchwood.workers.cli.options import Broker, Json, PipelinePath

if TYPE_CHECKING:
    from sketchwood.schemas.dead_letters import DeadLetter
    from sketchwood.workers.kafka.admin.dead_letters import DeadLetters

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
    drop: Annotated[
        list[str] | None,
        typer.Option(
            metavar="REASON", help="Delete those whose line in the list begins so, and those sent again."
        ),
    ] = None,
    drop_resent: Annotated[
        bool, typer.Option("--drop-resent", help="Delete those that have been sent again.")
    ] = False,
    every: Annotated[
        bool, typer.Option("--records", help="Print each of them whole, as a line of JSON, and no summary.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List the records that could not be read, by reason, send them again after a fix, or drop them."""
    from sketchwood.schemas.pipeline import load_pipeline
    from sketchwood.workers.input.records.rows import cause_of
    from sketchwood.workers.kafka.admin.dead_letters import DeadLetters
    from sketchwood.workers.kafka.admin.letter_sender import LetterSender
    from sketchwood.workers.kafka.connection import Connection

    pipeline, connection = load_pipeline(pipeline_path), Connection.from_environment(broker)
    letters = DeadLetters(pipeline.name, connection)
    if drop or drop_resent:
        if resend or every:
            raise SketchwoodError("drop letters in a command of its own, without --resend or --records.")
        _drop(letters, drop or [], as_json)
        return
    sender = LetterSender(letters, pipeline, connection)
    counts: Counter[tuple[str, str]] = Counter()
    examples: dict[tuple[str, str], DeadLetter] = {}
    resent = 0
    for sent, waiting in sender.resend() if resend else ((0, lot) for lot in letters.waiting()):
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
    if resent or letters.already_resent:
        print("Those sent again stay in the topic, and in the count of `status`, until --drop-resent.")


def _drop(letters: "DeadLetters", reasons: list[str], as_json: bool) -> None:
    from sketchwood.workers.input.records.rows import cause_of

    kept, dropped, unmatched = [], 0, set(reasons)
    for letter in chain.from_iterable(letters.waiting()):
        line = printable(f"{letter.origin.stream}: {cause_of(letter.reason)}")
        if matched := {reason for reason in reasons if reason and line.startswith(reason)}:
            unmatched -= matched
            dropped += 1
        else:
            kept.append(letter.origin)
    if unmatched:
        raise SketchwoodError(
            f'no waiting letter has a reason that begins "{min(unmatched)}", so nothing was dropped. '
            'Write it as `sketchwood dead-letters` lists it, from "STREAM:" on.'
        )
    letters.keep_only(kept)
    resent = letters.already_resent
    if as_json:
        print(json.dumps({"waiting": len(kept), "dropped": dropped, "dropped_resent": resent}))
    else:
        print(
            f"Dropped {dropped:,} that were waiting and {resent:,} sent again. Left waiting: {len(kept):,}."
        )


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
