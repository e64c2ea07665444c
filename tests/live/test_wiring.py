"""`verify`, mutual TLS, and the ways of installing the program."""

import json
import signal
import ssl
import subprocess
import sys
import time
from pathlib import Path

import pytest
import trustme
import urllib3
import yaml

from extender.sandbox import objects, scenarios
from extender.sandbox.api import until
from extender.sandbox.service import COMMAND
from tests.live.chart import install_second_scheduler

ROOT = Path(__file__).parents[2]


def verify(cluster, *flags):
    cluster.add_nodes(objects.node("node"))
    cluster.create(objects.node("not-ready"))
    began = time.monotonic()
    done = cluster.run("verify", "-o", "json", *flags)
    assert time.monotonic() - began < 20
    assert_cleaned_up(cluster)
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["passed"] else 1)
    return {check["name"]: check for check in report["checks"] if check["result"] != "pass"}


def assert_cleaned_up(cluster):
    assert cluster.api.items("/api/v1/pods?labelSelector=tabu-extender/probe") == []
    for namespace in cluster.api.items("/api/v1/namespaces"):
        assert (
            "verify" not in namespace["metadata"]["name"]
            or namespace["status"]["phase"] == "Terminating"
        )


def test_verify_passes_when_wired(cluster, extender):
    assert verify(cluster) == {}


def test_verify_says_when_the_extender_is_dead(cluster, extender):
    until(lambda: extender.metric("leader"), "the Lease")
    extender.stop(signal.SIGKILL)
    [failure] = verify(cluster).values()
    assert failure["detail"].endswith("the extender is not running")


def test_verify_says_when_the_scheduler_is_not_configured(stock):
    extender = stock.service()
    extender.start()
    [failure] = verify(stock).values()
    assert "is not configured to call it" in failure["detail"]
    assert "scheduler-config" in failure["remedy"]


def test_verify_says_when_there_is_no_such_scheduler(stock):
    failures = verify(stock, "--scheduler-name", "absent")
    assert "no scheduler named absent" in failures["pinned"]["detail"]


def test_verify_names_the_second_scheduler_when_asked_about_another(cluster):
    install_second_scheduler(cluster)
    assert verify(cluster, "--scheduler-name", "tabu-scheduler") == {}
    assert "The extender serves tabu-scheduler" in cluster.run("verify").stdout


def test_verify_catches_a_scheduler_that_ignores_what_the_kubelet_demands(cluster):
    extender = cluster.service()
    extender.start()
    off = [{"name": name} for name in ("NodeResourcesFit", "TaintToleration")]
    careless = {"profiles": [{"plugins": {"multiPoint": {"disabled": off}}}]}
    cluster.plane.start_scheduler(extender.wiring() | careless)
    assert verify(cluster).keys() == {"resources", "taint"}


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM], ids=lambda s: s.name)
def test_verify_cleans_up_when_interrupted(cluster, how):
    cluster.add_nodes(objects.node("node"))
    process = subprocess.Popen([*COMMAND, "verify", "--kubeconfig", cluster.plane.kubeconfig])
    until(lambda: len(cluster.pods(None)) == 4, "the probes")
    process.send_signal(how)
    assert process.wait() != 0
    assert_cleaned_up(cluster)


def test_the_scheduler_gets_through_mutual_tls_and_strangers_do_not(cluster, tmp_path):
    authority = trustme.CA()
    ca, server, client, stranger = (
        tmp_path / f"{n}.pem" for n in ("ca", "server", "client", "stranger")
    )
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(server)
    authority.issue_cert("scheduler").private_key_and_cert_chain_pem.write_to_path(client)
    trustme.CA().issue_cert("scheduler").private_key_and_cert_chain_pem.write_to_path(stranger)

    extender = cluster.service()
    extender.start(f"--tls-cert={server}", f"--tls-key={server}", f"--client-ca={ca}")
    url = extender.url.replace("http:", "https:")
    flags = ["--url", url, "--ca", ca, "--cert", client, "--key", client]
    wiring = yaml.safe_load(subprocess.check_output([*COMMAND, "scheduler-config", *flags]))
    cluster.plane.start_scheduler(wiring)
    assert scenarios.rejecting_node(cluster) == (1, ["small"])

    def get(certificate):
        pool = urllib3.PoolManager(ca_certs=ca, cert_file=certificate, retries=False)
        return pool.request("GET", f"{url}/docs").status

    assert get(client) == 200
    for certificate in (None, stranger):
        with pytest.raises((urllib3.exceptions.HTTPError, ssl.SSLError)):
            get(certificate)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installation_outside_the_checkout_does_the_job(cluster, tmp_path, source):
    target = f"git+file://{ROOT}"
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--wheel", "-o", tmp_path, ROOT], check=True)
        [target] = tmp_path.glob("*.whl")
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    programs = tmp_path / "venv" / "bin"
    pip = [programs / "pip", "install", "--quiet", "--no-compile", "-c", ROOT / "constraints.txt"]
    subprocess.run([*pip, target], check=True)

    extender = cluster.service()
    extender.start(command=[programs / "tabu-extender"])
    cluster.plane.start_scheduler(extender.wiring())
    assert scenarios.rejecting_node(cluster) == (1, ["small"])
