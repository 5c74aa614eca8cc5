"""`harness export` and `harness serve`."""

import click


@click.command()
@click.argument("run")
@click.argument("folder", metavar="DIR")
def export(run: str, folder: str) -> None:
    """Copy the model alone to a small folder, with a model card."""
    from harness.export import export as write_export

    click.echo(write_export(run, folder))


@click.command()
@click.argument("run")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 is any."
)
def serve(run: str, port: int) -> None:
    """Try a model in the browser, on this machine only."""
    from harness import bundle, serving

    server = serving.server(bundle.load(run), port)
    click.echo(f"http://127.0.0.1:{server.server_port}")
    server.serve_forever()
