"""`serve --no-cluster`, as curl meets it."""

import http.client
import json
import socket
import subprocess
from pathlib import Path

import psutil
import pytest
import urllib3

from extender.api.limits import MAX_BODY
from extender.sandbox.api import until
from extender.sandbox.processes import Processes
from extender.sandbox.service import COMMAND

POD = {"metadata": {"annotations": {"tabu-extender/forbid-nodes": "a"}}}
GOOD = json.dumps({"Pod": POD, "NodeNames": ["a", "b"]})


class Server:
    def __init__(self, processes):
        self.port, self.probe_port = processes.free_port(), processes.free_port()
        flags = ["--no-cluster", f"--port={self.port}", f"--probe-port={self.probe_port}"]
        self.process = processes.start("serve", *COMMAND, "serve", *flags)
        until(lambda: "listening" in processes.log("serve").read_text(), "the extender")

    def call(self, path, body=None, port=None):
        url = f"http://127.0.0.1:{port or self.port}{path}"
        body = json.dumps(body) if isinstance(body, dict) else body
        return urllib3.request("GET" if body is None else "POST", url, body=body, retries=False)


@pytest.fixture(scope="module")
def server():
    processes = Processes()
    yield Server(processes)
    log = processes.log("serve").read_text()
    processes.close()
    assert all(json.loads(line)["level"] != "error" for line in log.splitlines())


def test_envelope_keys_in_either_case(server):
    typed = server.call("/filter", {"pod": POD, "nodeNames": ["a", "b"]}).json()
    assert typed == server.call("/filter", GOOD).json()
    assert (typed["NodeNames"], list(typed["FailedAndUnresolvableNodes"])) == (["b"], ["a"])
    victims = {"b": {"pods": [{"metadata": {"uid": "1"}}], "numPDBViolations": 2}}
    assert server.call("/preempt", {"pod": POD, "nodeNameToVictims": victims}).json() == {
        "NodeNameToMetaVictims": {"b": {"Pods": [{"UID": "1"}], "NumPDBViolations": 2}}
    }


def test_with_nothing_to_refuse_the_list_comes_back_byte_for_byte(server):
    names = '["b" ,  "\\u0063"]'
    body = f'{{"Pod": {{}}, "Nodes": null, "NodeNames": {names}}}'
    assert server.call("/filter", body).data.decode() == f'{{"NodeNames":{names}}}'
    assert server.call("/prioritize", body).data == b"[]"


@pytest.mark.parametrize("names", ['["\\u0061","b"]', '[ "a",\n"b" ]', '["a","b","a"]'])
def test_a_name_is_refused_however_the_list_is_written(server, names):
    body = f'{{"Pod": {json.dumps(POD)}, "NodeNames": {names}}}'
    assert server.call("/filter", body).json()["NodeNames"] == ["b"]


def test_prioritize_answers_for_its_own_body_whatever_was_filtered_before(server):
    def body(avoided):
        pod = {"metadata": {"annotations": {"tabu-extender/avoid-nodes": avoided}}}
        return {"Pod": pod, "NodeNames": ["a", "b"]}

    for filtered, scored in ("aa", "ab"):
        server.call("/filter", body(filtered))
        scores = server.call("/prioritize", body(scored)).json()
        assert [one["Host"] for one in scores if not one["Score"]] == [scored]


def test_full_nodes_come_back_whole(server):
    nodes = [{"metadata": {"name": name}, "unknown": {"field": [1]}} for name in "ab" * 40]
    reply = server.call("/filter", {"Pod": POD, "Nodes": {"items": nodes}, "NodeNames": None})
    assert reply.json()["Nodes"] == {"items": nodes[1::2]}


def asking(quantity):
    container = {"resources": {"requests": {"cpu": quantity}}}
    return {"Pod": {"spec": {"containers": [container]}}, "NodeNames": []}


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/filter", "", "truncated"),
        ("/filter", "hello", "malformed"),
        ("/filter", "[]", "Expected `object`"),
        ("/filter", "{}", "`Pod` is missing"),
        ("/filter", {"Pod": {}, "node_names": ["a"]}, "`NodeNames` and `Nodes`"),
        ("/filter", {"Pod": {}, "NodeNames": "a"}, "in `NodeNames`"),
        ("/prioritize", {"Pod": {}, "NodeNames": [1]}, "in `NodeNames`"),
        ("/filter", {"Pod": POD, "Nodes": {"items": [{}]}}, "in `Nodes`"),
        ("/filter", {"Pod": {"spec": {"priority": "high"}}}, "$.Pod.spec.priority"),
        ("/filter", asking("1K"), "'1K' is not a Kubernetes quantity"),
        ("/filter", asking(10**30), "not an extender request"),
        ("/filter", '{"x":' + "[" * 1_000_000, "truncated"),
        ("/filter", b'{"Pod":{"metadata":{"name":"\xff"}}}', "UTF-8"),
        ("/preempt", {"NodeNameToMetaVictims": {"a": {"NumPDBViolations": 10**30}}}, "NumPDB"),
        ("/preempt", {"Pod": {}}, "NodeNameToMetaVictims"),
        ("/preempt", {"Pod": {}, "NodeNameToMetaVictims": {"a": None}}, "got `null`"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_a_bad_body_gets_its_cause_and_the_connection_serves_on(server, path, body, cause):
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    connection.request("POST", path, json.dumps(body) if isinstance(body, dict) else body)
    response = connection.getresponse()
    assert response.status == 400
    assert cause in json.load(response)["Error"]
    connection.request("POST", "/filter", GOOD)
    assert connection.getresponse().status == 200


def test_a_body_declared_too_large_is_refused_unread(server):
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(b"POST /filter HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % (MAX_BODY + 1))
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize(
    ("path", "start", "item", "end"),
    [
        ("/filter", '{"Pod":{},"Nodes":{"items":[', "0", "]}}"),
        ("/prioritize", '{"Pod":{},"nodeNames":[', '""', "]}"),
        ("/filter", '{"NodeNames":[],"Pod":{"spec":{"containers":[', "{}", "]}}}"),
        ("/preempt", '{"Pod":{},"NodeNameToMetaVictims":{"a":{"Pods":[', "{}", "]}}}"),
    ],
)
def test_too_many_values_are_refused_before_they_are_decoded(server, path, start, item, end):
    body = start + f"{item}," * 10_000_000 + item + end
    reply = server.call(path, body)
    assert (reply.status, "the limit for a request" in reply.json()["Error"]) == (413, True)
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    assert int(status.partition("VmHWM:")[2].split()[0]) < 400 * 1024


def test_a_head_with_no_body_behind_it_is_not_kept_back(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.sendall(b"HEAD /docs HTTP/1.1\r\n\r\n")
        assert connection.recv(4096).startswith(b"HTTP/1.1 200")
        # As curl sends a large body.
        post = b"POST /filter HTTP/1.1\r\nContent-Length: %d\r\n" % len(GOOD)
        connection.sendall(post + b"Expect: 100-continue\r\n\r\n")
        assert connection.recv(4096) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(GOOD.encode() + b"HEAD /docs HTTP/1.1\r\nConnection: close\r\n\r\n")
        _, filtered, last = connection.makefile("rb").read().split(b"HTTP/1.1 200")
    assert b'{"NodeNames":["b"]' in filtered
    assert last.endswith(b"\r\n\r\n")


def test_endless_bodies_are_cut_off_and_share_one_cap_on_memory(server):
    process = psutil.Process(server.process.pid)
    before = peak = process.memory_info().rss
    connections = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(4)]
    for connection in connections:
        connection.sendall(b"POST /filter HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n")
    for _ in range(2 * MAX_BODY >> 20):
        for connection in list(connections):
            try:
                connection.sendall(b"100000\r\n" + b" " * 2**20 + b"\r\n")
            except OSError:
                connections.remove(connection)
        peak = max(peak, process.memory_info().rss)
        assert server.call("/filter", GOOD).status == 200
    assert connections == []
    # With a limit each they would take four times this. glibc may keep the places on its heap that
    # the buffers had before they outgrew it, which come to one limit more.
    assert peak - before < 2.25 * MAX_BODY


def test_the_examples_in_the_docs_page_run(server):
    assert server.call("/docs").status == 200
    paths = server.call("/openapi.json").json()["paths"]
    for verb in ("/filter", "/prioritize", "/preempt"):
        example = paths[verb]["post"]["requestBody"]["content"]["application/json"]["example"]
        assert b"node-c" in server.call(verb, example).data


def test_each_port_serves_only_its_own_paths(server):
    for path in ("/healthz", "/readyz", "/metrics"):
        assert (server.call(path, port=server.probe_port).status, server.call(path).status) == (
            200,
            404,
        )
    for path in ("/filter", "/docs", "/explain/a/b"):
        assert server.call(path, port=server.probe_port).status == 404
    assert server.call("/filter").status == 405


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("serve --no-cluster --host 192.0.2.1", "--insecure"),
        ("serve --no-cluster --tls-cert a", "needs all of"),
        ("serve --no-cluster --tls-cert a --tls-key b --client-ca c", "a: no such file"),
        ("serve --no-cluster --port {port}", "Address already in use"),
        ("serve --no-cluster --kubeconfig a", "cannot go with"),
        ("serve --kubeconfig absent", "no kubeconfig at absent"),
        ("serve --kubeconfig garbled", "not valid YAML at line 1"),
        ("list --kubeconfig empty", "it is not a kubeconfig"),
        ("list --kubeconfig partial --context nope", "nope"),
        ("serve --no-cluster --config garbled", "config garbled: line 1"),
        ("scheduler-config --url localhost:8888", "must look like"),
        ("scheduler-config --url https://localhost", "needs --ca"),
    ],
)
def test_a_mistake_gets_one_line(server, tmp_path, arguments, cause):
    (tmp_path / "garbled").write_text("token: secret: x")
    (tmp_path / "empty").touch()
    (tmp_path / "partial").write_text("contexts: []")
    command = [*COMMAND, *arguments.format(port=server.port).split()]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=60)
    [line] = done.stderr.splitlines()
    assert done.returncode == 1
    assert line.startswith("error: ") and cause in line and "secret" not in line
