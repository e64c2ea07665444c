"""`tabu-extender scheduler-config`."""

from pathlib import Path
from typing import Annotated, Any

import typer
import yaml
from pydantic import HttpUrl

from extender.cli.terminal import Failure, one_line_errors


def scheduler_config(
    url: Annotated[str, typer.Option(help="Where the scheduler finds the extender.")] = (
        "http://127.0.0.1:8888"
    ),
    scheduler_kubeconfig: Annotated[
        str, typer.Option(help="The scheduler's own kubeconfig; with --config it ignores its flag.")
    ] = "/etc/kubernetes/scheduler.conf",
    ca: Annotated[Path | None, typer.Option(help="For https: the extender's CA.")] = None,
    cert: Annotated[
        Path | None, typer.Option(help="For https: the scheduler's certificate.")
    ] = None,
    key: Annotated[Path | None, typer.Option(help="For https: its key.")] = None,
) -> None:
    """Print a complete KubeSchedulerConfiguration."""
    extender: dict[str, Any] = {
        "urlPrefix": url,
        "filterVerb": "filter",
        "prioritizeVerb": "prioritize",
        "preemptVerb": "preempt",
        "nodeCacheCapable": True,
        "ignorable": True,
        "httpTimeout": "1s",
        # Ten points then outweigh all of the scheduler's own scores together.
        "weight": 16,
    }
    with one_line_errors():
        try:
            HttpUrl(url)
        except ValueError:
            raise Failure(f"--url must look like http://127.0.0.1:8888, not {url!r}") from None
        if url.lower().startswith("https:"):
            # Given no CA, the scheduler would not verify the extender at all.
            if not (ca and cert and key):
                raise Failure("an https URL needs --ca, --cert and --key")
            files = {"caFile": str(ca), "certFile": str(cert), "keyFile": str(key)}
            extender |= {"enableHTTPS": True, "tlsConfig": files}
        elif ca or cert or key:
            raise Failure("--ca, --cert and --key need an https URL")
    configuration = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": scheduler_kubeconfig},
        "extenders": [extender],
    }
    print(yaml.safe_dump(configuration, sort_keys=False), end="")
