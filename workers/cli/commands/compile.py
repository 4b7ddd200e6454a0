import typer

app = typer.Typer()


@app.command(name="compile", hidden=True)
def compile_kernels() -> None:
    """Fill Numba's cache with every kernel that a worker can need, as the image's build does."""
    from sketchwood.workers.cli.warm_up import warm_up

    warm_up()
