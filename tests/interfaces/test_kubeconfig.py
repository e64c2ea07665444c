"""We reach what kubectl reaches, as whom it does. Each kubeconfig is given to both."""

import asyncio
import base64
import json
import os
import pty
import subprocess
import time
from pathlib import Path

import pytest
import trustme
import uvloop
import yaml
from yarl import URL

from extender.cluster.access.proxies import proxy_for
from extender.cluster.client import Client, ClusterError
from extender.sandbox.programs import control_plane, kubernetes_version
from extender.sandbox.service import COMMAND
from tests.interfaces.servers import Issuer, Mirror, Socks, Tunnel, serving, tls_for

CA = trustme.CA()
V1 = "client.authentication.k8s.io/v1"
ANONYMOUS = {"server": "staging"}


def encoded(blob):
    return base64.b64encode(blob.bytes()).decode()


def certificate_of(name):
    issued = CA.issue_cert(name)
    return {
        "client-certificate-data": encoded(issued.cert_chain_pems[0]),
        "client-key-data": encoded(issued.private_key_pem),
    }


def bearer(token):
    return ANONYMOUS | {"authorization": f"Bearer {token}"}


@pytest.fixture(scope="module")
def programs():
    return control_plane(kubernetes_version())


@pytest.fixture(autouse=True)
def home(programs, tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("KUBERNETES_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", "kube/config")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kube").mkdir()


@pytest.fixture
def staging():
    tls = tls_for(CA, "127.0.0.1", "api.test")
    with serving(Mirror, tls, name="staging", revoked=set()) as server:
        yield server


@pytest.fixture
def prod():
    with serving(Mirror, tls_for(CA, "127.0.0.1"), name="prod", revoked=set()) as server:
        yield server


@pytest.fixture
def kubectl(programs):
    def run(*flags):
        command = [programs / "kubectl", "get", "--raw=/who", *flags]
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL)
        return json.loads(done.stdout) if done.returncode == 0 else None

    return run


def ours(*arguments, **named):
    async def ask():
        async with Client(*arguments, **named) as client:
            return await client.get("/who")

    return uvloop.run(ask())


def write(server, user, cluster=None, path="kube/config", name=None, **top):
    name = name or server.name
    cluster = {"server": server.url, "certificate-authority-data": encoded(CA.cert_pem)} | (
        cluster or {}
    )
    config = {
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name,
    }
    Path(path).write_text(yaml.safe_dump(config | top))


def plugin(status, before="", **fields):
    """It notes each call, and what it was told, in the file `calls`."""
    output = json.dumps({"apiVersion": V1, "kind": "ExecCredential", "status": status})
    script = Path("kube/plugin")
    note = 'printf "%s\\n" "$KUBERNETES_EXEC_INFO" >> calls'
    script.write_text(f"#!/bin/sh\n{note}\n{before}\ncat <<E\n{output}\nE\n")
    script.chmod(0o755)
    command = {"apiVersion": V1, "command": "./plugin", "interactiveMode": "IfAvailable"}
    return {"exec": command | fields}


def calls():
    return [json.loads(line) for line in Path("calls").read_text().splitlines() if line]


@pytest.mark.parametrize(
    ("listed", "reached"),
    [
        ("staging:prod", "staging"),
        ("prod:staging", "prod"),
        ("absent:empty:comment:/dev/null::staging:prod:staging", "staging"),
        ("undecided:staging", "staging"),
        ("choice:staging:prod", "prod"),
        ("shadow:staging", "prod"),
        ("~/staging:prod", "prod"),
    ],
)
def test_the_first_file_to_say_a_thing_wins(staging, prod, kubectl, monkeypatch, listed, reached):
    write(staging, {"token": "staging"}, path="staging")
    write(prod, {"token": "prod"}, path="prod")
    write(prod, {"token": "prod"}, path="undecided", **{"current-context": ""})
    write(prod, {"token": "prod"}, path="shadow", name="staging")
    Path("choice").write_text("current-context: prod\nclusters: null")
    Path("comment").write_text("# nothing yet\n")
    Path("empty").touch()
    monkeypatch.setenv("KUBECONFIG", listed)
    assert ours() == kubectl() == {"server": reached, "authorization": f"Bearer {reached}"}


def test_a_damaged_file_is_never_passed_over_for_the_next(staging, prod, monkeypatch):
    write(staging, {}, users=[{"user": {"token": "secret"}}, {"name": "staging"}])
    write(prod, {"token": "prod"}, path="prod")
    monkeypatch.setenv("KUBECONFIG", "kube/config:prod")
    with pytest.raises(ClusterError, match=r"kube/config: it is not a kubeconfig$"):
        ours()


def test_the_flags_outrank_the_environment_and_that_the_home_directory(
    staging, prod, kubectl, monkeypatch
):
    Path(".kube").mkdir()
    write(staging, {"token": "a"}), write(prod, {"token": "b"}, path=".kube/config")
    assert ours(Path(".kube/config")) == kubectl("--kubeconfig=.kube/config") != ours()
    monkeypatch.setenv("KUBECONFIG", "kube/config:.kube/config")
    assert ours(None, "prod") == kubectl("--context=prod") != ours()
    monkeypatch.delenv("KUBECONFIG")
    assert ours() == kubectl() == {"server": "prod", "authorization": "Bearer b"}


def test_a_path_is_relative_to_the_file_that_holds_it(staging, kubectl, monkeypatch):
    issued = CA.issue_cert("ann")
    issued.cert_chain_pems[0].write_to_path("kube/crt")
    issued.private_key_pem.write_to_path("kube/key")
    CA.cert_pem.write_to_path("ca")
    Path("kube/token").write_text("filed\r\n")
    authority = {"certificate-authority": "ca", "certificate-authority-data": ""}
    write(staging, {}, authority, path="first", users=[])
    files = {"client-certificate": "crt", "client-key": "../kube/key", "tokenFile": "token"}
    write(staging, files | {"token": "outranked"})
    monkeypatch.setenv("KUBECONFIG", "first:kube/config")
    assert ours() == kubectl() == bearer("filed") | {"certificate": "ann"}


def test_a_kubeconfig_may_come_through_a_pipe(staging):
    write(staging, {"token": "piped"})
    with subprocess.Popen(["cat", "kube/config"], stdout=subprocess.PIPE) as cat:
        assert ours(Path(f"/dev/fd/{cat.stdout.fileno()}")) == bearer("piped")


@pytest.mark.parametrize(
    ("user", "cluster", "presented"),
    [
        ({"username": "a", "password": "b"}, {}, {"authorization": "Basic YTpi"}),
        (certificate_of("ann") | {"token": None}, {}, {"certificate": "ann"}),
        (
            certificate_of("ann") | {"exec": {"apiVersion": f"{V1}beta1", "command": "false"}},
            {"insecure-skip-tls-verify": True, "certificate-authority-data": None},
            {"certificate": "ann"},
        ),
        (
            {"token": "t", "as": "bo", "as-uid": "7", "as-groups": ["x", "y, z"]}
            | {"as-user-extra": {"a.io/why": ["1", "2"]}},
            {"tls-server-name": "api.test", "disable-compression": True},
            {"authorization": "Bearer t", "impersonate-user": "bo", "impersonate-uid": "7"}
            | {"impersonate-group": "x|y, z", "impersonate-extra-a.io%2fwhy": "1|2"},
        ),
    ],
    ids=["basic", "certificate", "certificate-before-exec", "impersonation"],
)
def test_the_same_identity_is_presented(staging, kubectl, user, cluster, presented):
    Path(".netrc").write_text("default login someone password else\n")
    write(staging, user, cluster)
    assert ours() == kubectl() == ANONYMOUS | presented


def test_impersonation_by_argument(staging, kubectl):
    write(staging, {"token": "t", "as": "bo", "as-groups": ["x"]})
    assert ours(as_user="cy") == kubectl("--as=cy") != ours()
    assert ours(as_user="cy", as_groups=["y"]) == kubectl("--as=cy", "--as-group=y") != ours()


def test_no_token_goes_over_plain_http(kubectl):
    with serving(Mirror, name="staging", revoked=set()) as server:
        write(server, {"token": "secret"})
        assert ours() == kubectl() == ANONYMOUS


@pytest.mark.parametrize(
    ("user", "cluster", "named"),
    [
        ({"as-groups": ["x"]}, {}, "as-groups"),
        ({"tokenFile": "absent"}, {}, "tokenFile"),
        ({"token-file": "secret"}, {}, "token-file"),
        ({"token": ["secret"]}, {}, "token"),
        ({"token": "secret\nmore"}, {}, "Authorization"),
        ({"token": "secret", "username": "a"}, {}, "username"),
        ({"auth-provider": {"name": "gcp", "config": {"access-token": "secret"}}}, {}, "gcp"),
        (
            {"auth-provider": {"name": "oidc", "config": {"id-token": "secret"}}},
            {},
            "refresh-token",
        ),
        ({"exec": {"apiVersion": f"{V1}alpha1", "command": "true"}}, {}, "apiVersion"),
        (certificate_of("ann") | {"client-key-data": ""}, {}, "client-key"),
        ({"token": "secret"}, {"tls-server-name": "other.test"}, "other.test"),
        ({"token": "secret"}, {"insecure-skip-tls-verify": True}, "insecure-skip-tls-verify"),
        ({"token": "secret"}, {"certificate-authority-data": "AAAA"}, "certificate-authority"),
        ({"token": "secret"}, {"proxy-url": "ftp://a:secret@127.0.0.1"}, "proxy-url"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_honoured_is_refused_by_name(staging, kubectl, user, cluster, named):
    write(staging, user, cluster)
    with pytest.raises(ClusterError, match=named) as refusal:
        ours()
    assert "secret" not in str(refusal.value) and staging.seen == []
    assert kubectl() is None


def test_a_user_that_is_missing_or_repeated_is_not_guessed_at(staging):
    for users, problem in ([], "not found"), ([{"name": "staging"}] * 2, "repeated"):
        write(staging, {}, users=users)
        with pytest.raises(ClusterError, match=f"user 'staging' is {problem}"):
            ours()


def test_an_authority_of_the_kind_that_older_clusters_have_is_trusted(kubectl):
    """Python 3.13 refuses one without a key usage by default."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=old"
    files = "-keyout old.key -out kube/old.crt"
    subprocess.run(f"{command} {files}".split(), check=True, capture_output=True)
    old = trustme.CA.from_pem(Path("kube/old.crt").read_bytes(), Path("old.key").read_bytes())
    with serving(Mirror, tls_for(old, "127.0.0.1"), name="staging", revoked=set()) as server:
        write(server, {"token": "t"}, {"certificate-authority-data": encoded(old.cert_pem)})
        assert ours() == kubectl() == bearer("t")


def test_a_plugin_is_run_as_kubectl_runs_it(staging, kubectl, capfd):
    user = plugin(
        {"token": "$1-$WHO"},
        before="echo Open this page to sign in >&2",
        args=["given"],
        env=[{"name": "WHO", "value": "ann"}],
        provideClusterInfo=True,
    )
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}}
    write(staging, user, {"tls-server-name": "api.test", "extensions": [extension]})
    assert ours() == bearer("given-ann")
    assert "Open this page to sign in" in capfd.readouterr().err
    assert kubectl() == bearer("given-ann")
    [told_by_us, told_by_kubectl] = calls()
    assert told_by_us == told_by_kubectl


def test_a_plugin_can_ask_at_the_terminal(staging):
    write(staging, plugin({"token": "$typed"}, before="read typed", interactiveMode="Always"))
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"123456\n" * 50)
    subprocess.run([*COMMAND, "list"], stdin=terminal, capture_output=True, timeout=60)
    os.close(keyboard), os.close(terminal)
    assert staging.seen[0] == bearer("123456") and calls()[0]["spec"]["interactive"]


def test_a_plugin_may_give_a_certificate(staging, kubectl):
    crt, key = (base64.b64decode(pem).decode() for pem in certificate_of("ann").values())
    write(staging, plugin({"clientCertificateData": crt, "clientKeyData": key}))
    assert ours() == kubectl() == ANONYMOUS | {"certificate": "ann"}


@pytest.mark.parametrize(
    ("status", "options", "cause"),
    [
        ({"token": "secret"}, {"before": "exit 3"}, "status 3"),
        ({"token": "secret"}, {"before": "echo secret; exit"}, "did not print an ExecCredential"),
        ({}, {}, "neither a token"),
        ({"clientKeyData": "secret"}, {}, "neither a token"),
        ({"token": "secret"}, {"apiVersion": f"{V1}beta1"}, "not client.auth"),
        ({"token": "secret"}, {"interactiveMode": "Always"}, "not a terminal"),
        ({}, {"command": "absent", "installHint": "Install it so"}, "Install it so"),
    ],
)
def test_a_plugin_that_fails_sends_nothing(staging, kubectl, status, options, cause):
    write(staging, plugin(status, **options))
    with pytest.raises(ClusterError, match=cause) as refusal:
        ours()
    assert kubectl() is None and staging.seen == [] and "secret" not in str(refusal.value)


@pytest.mark.parametrize(("year", "runs"), [(2000, 3), (2999, 1)])
def test_a_plugin_is_run_again_only_on_expiry_and_once_for_all_who_wait(staging, year, runs):
    async def ask():
        async with Client() as client:
            for _ in range(2):
                await asyncio.gather(*(client.get("/who") for _ in range(8)))

    write(staging, plugin({"token": "t", "expirationTimestamp": f"{year}-01-01T00:00:00Z"}))
    uvloop.run(ask())
    assert len(calls()) == runs


def across(change):
    """What one client presents before and after a change."""

    async def ask():
        async with Client() as client:
            before = await client.get("/who")
            change()
            return before, await client.get("/who")

    return uvloop.run(ask())


def test_a_plugin_that_fails_later_sends_nothing_either(staging):
    write(staging, plugin({"token": "t"}))
    with pytest.raises(ClusterError, match="status 1"):
        across(lambda: (staging.revoked.add("Bearer t"), plugin({}, before="exit 1")))
    assert staging.seen == [bearer("t")] * 2


@pytest.mark.parametrize("embedded", [True, False], ids=["embedded", "files"])
def test_a_rotated_certificate_is_loaded(staging, embedded):
    def issue(name):
        CA.issue_cert(name).private_key_and_cert_chain_pem.write_to_path("kube/pem")
        files = {"client-certificate": "pem", "client-key": "pem"}
        write(staging, certificate_of(name) if embedded else files)

    issue("old")
    presented = across(lambda: (staging.revoked.add("old"), issue("new")))
    assert [shown["certificate"] for shown in presented] == ["old", "new"]


@pytest.mark.parametrize("name", ["prod", "staging"])
def test_a_running_process_never_follows_the_kubeconfig_elsewhere(staging, prod, name):
    write(staging, {"token": "a"})
    with pytest.raises(ClusterError, match="401"):
        across(lambda: (staging.revoked.add("Bearer a"), write(prod, {"token": "b"}, name=name)))
    assert prod.seen == [] and bearer("b") not in staging.seen


def id_token(expires):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": expires, "sub": "???>>>"}).encode())
    return f"secret.{claims.decode().rstrip('=')}.signature"


@pytest.fixture
def issuer():
    tokens = {"refresh_token": "secret", "id_token": id_token(int(time.time()) + 3600)}
    with serving(Issuer, tls_for(CA, "127.0.0.1"), **tokens) as server:
        yield server


def expired_login(issuer):
    return {
        "idp-issuer-url": issuer.url,
        "idp-certificate-authority-data": encoded(CA.cert_pem),
        "client-id": "kubernetes",
        "id-token": id_token(1),
        "refresh-token": "secret",
    }


def test_an_oidc_login_is_renewed_and_kubectl_stays_signed_in(staging, issuer, kubectl):
    write(staging, {"auth-provider": {"name": "oidc", "config": expired_login(issuer)}})
    assert ours() == ours() == kubectl() == bearer(issuer.id_token)
    assert issuer.refresh_token == "secret+" and "secret+" in Path("kube/config").read_text()


@pytest.mark.parametrize(
    "change", [{"refresh-token": "secret-retired"}, {"idp-certificate-authority-data": ""}]
)
def test_an_oidc_login_that_cannot_be_renewed_prints_no_token(staging, issuer, change):
    write(staging, {"auth-provider": {"name": "oidc", "config": expired_login(issuer) | change}})
    done = subprocess.run([*COMMAND, "list"], capture_output=True, text=True)
    assert "sign in again" in done.stderr and "secret" not in done.stdout + done.stderr
    assert (done.returncode, staging.seen, issuer.refresh_token) == (1, [], "secret")


@pytest.mark.parametrize("scheme", ["http", "socks5"])
@pytest.mark.parametrize("source", ["proxy-url", "HTTPS_PROXY"])
def test_the_proxy_is_used(staging, kubectl, monkeypatch, scheme, source):
    with serving(Tunnel if scheme == "http" else Socks, status=200) as proxy:
        url = proxy.url.replace("http://", "http://a:b@" if scheme == "http" else "socks5://")
        cluster = {"server": f"https://api.test:{staging.server_port}"}
        if source == "proxy-url":
            cluster[source] = url
            monkeypatch.setenv("NO_PROXY", "*")
        else:
            monkeypatch.setenv(source, url)
        write(staging, {"token": "t"}, cluster)
        assert ours() == kubectl() == bearer("t")
        [from_us, from_kubectl] = proxy.seen
        assert from_us == from_kubectl


def test_the_server_name_is_checked_through_a_proxy(staging, kubectl):
    with serving(Tunnel, status=200) as proxy:
        cluster = {"server": f"https://other.test:{staging.server_port}", "proxy-url": proxy.url}
        write(staging, {"token": "t"}, cluster | {"tls-server-name": "api.test"})
        assert ours() == kubectl() == bearer("t")


def test_a_proxy_that_refuses_is_named_without_its_password(staging):
    with serving(Tunnel, status=407) as proxy:
        write(staging, {"token": "t"}, {"proxy-url": proxy.url.replace("//", "//a:secret@")})
        with pytest.raises(ClusterError, match=r"the proxy answered 407$"):
            ours()


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("", "127.0.0.2", True),
        ("", "localhost", True),
        ("", "[::1]", True),
        ("*", "api.corp.test", True),
        ("a.test, 192.0.2.0/24", "192.0.2.1", True),
        ("192.0.2.0/25", "192.0.2.200", False),
        ("192.0.2.1:6443", "192.0.2.1", True),
        ("192.0.2.1:443", "192.0.2.1", False),
        ("2001:db8::/32", "[2001:db8::1]", True),
        ("CORP.test", "api.corp.test", True),
        ("corp.test", "notcorp.test", False),
        (".corp.test", "corp.test", False),
        ("*.corp.test", "api.corp.test", True),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(monkeypatch, no_proxy, host, direct):
    monkeypatch.setenv("https_proxy", "127.0.0.1:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    expected = None if direct else URL("http://127.0.0.1:3128")
    assert proxy_for(URL(f"https://{host}:6443"), "") == expected
