import json

import typer

app = typer.Typer()


@app.command()
def schema() -> None:
    """Print the pipeline file's JSON Schema, for editors."""
    from sketchwood.schemas.editor_schema import editor_schema

    print(json.dumps(editor_schema(), indent=2))
