"""`tabu-extender serve`."""

from pathlib import Path
from typing import Annotated

import typer

from extender.cli.config import load_settings
from extender.cli.terminal import Context, Failure, Kubeconfig, one_line_errors, run


def serve(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    no_cluster: Annotated[
        bool, typer.Option("--no-cluster", help="Decide from the request alone.")
    ] = False,
    config: Annotated[Path | None, typer.Option(help="A YAML file of settings.")] = None,
    host: Annotated[str, typer.Option(help="Address for the verbs.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="Port for the verbs.")] = 8888,
    probe_host: Annotated[str, typer.Option(help="Address for probes and metrics.")] = "127.0.0.1",
    probe_port: Annotated[int, typer.Option(min=1, max=65535, help="Their port.")] = 8889,
    tls_cert: Annotated[Path | None, typer.Option(help="The verb port's certificate.")] = None,
    tls_key: Annotated[Path | None, typer.Option(help="Its key.")] = None,
    client_ca: Annotated[Path | None, typer.Option(help="The CA that signs clients.")] = None,
    insecure: Annotated[
        bool, typer.Option("--insecure", help="Allow the verbs off loopback without mutual TLS.")
    ] = False,
) -> None:
    """Run the extender."""
    # Imported here so that the other commands start without loading a web framework.
    from extender.api.server import MutualTls, is_loopback
    from extender.cli.service import Address, run_service
    from extender.cluster.client import Client

    with one_line_errors():
        settings = load_settings(config)
        if no_cluster and (kubeconfig or context):
            raise Failure("--no-cluster cannot go with --kubeconfig or --context")
        tls = (
            MutualTls(tls_cert, tls_key, client_ca) if tls_cert and tls_key and client_ca else None
        )
        if not tls and (tls_cert or tls_key or client_ca):
            raise Failure("mutual TLS needs all of --tls-cert, --tls-key and --client-ca")
        for file in (tls_cert, tls_key, client_ca):
            if file and not file.is_file():
                raise Failure(f"{file}: no such file")
        if not (tls or insecure or is_loopback(host)):
            raise Failure(
                f"--host {host} would let anyone on the network call the verbs; give --tls-cert, "
                "--tls-key and --client-ca, or say --insecure"
            )
    client = None if no_cluster else Client(kubeconfig, context)
    run(run_service(settings, client, Address(host, port, tls), Address(probe_host, probe_port)))
