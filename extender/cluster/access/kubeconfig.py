"""Which cluster to reach and as whom, chosen by kubectl's rules.

The client library reads, merges and saves the files. What it makes of their fields differs from
kubectl in ways that change the identity, so they are checked here and applied in `credentials`.
"""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec
from kubernetes.config import ConfigException
from kubernetes.config.kube_config import KubeConfigMerger
from msgspec import field
from yarl import URL

from extender.cluster.errors import ClusterError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class _Entry(msgspec.Struct, rename="kebab", forbid_unknown_fields=True, kw_only=True):
    """A field that is not named below cannot be honoured, and is refused."""

    extensions: list[dict[str, Any]] = []


class Cluster(_Entry):
    server: str
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False


class Variable(msgspec.Struct):
    name: str
    value: str = ""


class Exec(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    api_version: Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"]
    command: str
    args: list[str] | None = None
    env: list[Variable] | None = None
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["Never", "IfAvailable", "Always"] = "IfAvailable"


class AuthProvider(msgspec.Struct):
    name: str
    config: dict[str, str] | None = None


class User(_Entry):
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = field(name="tokenFile", default="")
    username: str = ""
    password: str = ""
    exec: Exec | None = None
    auth_provider: AuthProvider | None = None
    as_user: str = field(name="as", default="")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


class _Context(msgspec.Struct):
    cluster: str
    user: str = ""
    namespace: str = ""


class Target(NamedTuple):
    """One context, with its paths made absolute."""

    cluster: Cluster
    user: User
    namespace: str
    context: str = ""
    files: Sequence[Path] = ()
    user_name: str = ""
    user_file: Path = Path()


def find_target(kubeconfig: Path | None, context: str | None) -> Target:
    """In kubectl's order: the flag, $KUBECONFIG, ~/.kube/config, the pod's service account."""
    if kubeconfig:
        paths = [kubeconfig.expanduser()]
    elif listed := os.environ.get("KUBECONFIG"):
        paths = [Path(path) for path in dict.fromkeys(listed.split(os.pathsep)) if path]
    else:
        paths = [Path.home() / ".kube" / "config"]
    # Unlike Path.exists, this does not raise for a home directory that may not be entered.
    files = [path for path in paths if os.path.exists(path)]  # noqa: PTH110
    if target := read_target(files, context):
        return target
    if _in_pod() and not (kubeconfig or context):
        return _service_account()
    if not files:
        raise ClusterError(f"no kubeconfig at {_spell(paths)}; name one with --kubeconfig")
    problem = "it is not a kubeconfig with a current-context; give --context"
    raise ClusterError(f"cannot use kubeconfig {_spell(files)}: {problem}")


def read_target(files: Sequence[Path], context: str | None) -> Target | None:
    merger = _merge(files)
    current = (file.get("current-context") for file in merger.config_files.values())
    context = context or next(filter(None, current), None)
    if not (files and context):
        return None
    try:
        chosen, _ = _entry(merger, "context", context, _Context)
        cluster, cluster_file = _entry(merger, "cluster", chosen.cluster, Cluster)
        user, user_file = (
            _entry(merger, "user", chosen.user, User) if chosen.user else (User(), cluster_file)
        )
        _settle_cluster(cluster, cluster_file.parent)
        _settle_user(user, user_file.parent)
    except ValueError as error:
        raise ClusterError(f"cannot use kubeconfig {_spell(files)}: {error}") from None
    namespace = chosen.namespace or _own_namespace()
    return Target(cluster, user, namespace, context, files, chosen.user, user_file)


def save_auth_provider(target: Target, changes: dict[str, str]) -> None:
    merger = _merge([target.user_file])
    try:
        [entry] = _named(merger, "user", target.user_name)
        entry["user"]["auth-provider"]["config"].update(changes)
        merger.save_config(str(target.user_file))
    except (OSError, ValueError, KeyError):
        raise ClusterError(f"cannot save the renewed login in {target.user_file}") from None


def _merge(files: Sequence[Path]) -> Any:
    merger = KubeConfigMerger("")
    for file in files:
        try:
            merger.load_config(str(file.absolute()))
        except Exception as error:  # The library raises whatever a malformed file trips over.
            if isinstance(error, ConfigException) and str(error).endswith("file is empty"):
                continue
            raise ClusterError(f"cannot use kubeconfig {file}: {_problem(error)}") from None
    return merger


def _problem(error: Exception) -> str:
    """Never the error's own words, which may quote a token."""
    if isinstance(error, OSError):
        return str(error.strerror)
    if isinstance(error, UnicodeError):
        return "not UTF-8 text"
    mark = getattr(error, "problem_mark", None)
    return f"not valid YAML at line {mark.line + 1}" if mark else "it is not a kubeconfig"


def _named(merger: Any, section: str, name: str) -> list[dict[str, Any]]:
    """The entries of this name in the first file that has any."""
    for file in merger.config_files.values():
        if found := [e for e in file.get(f"{section}s") or () if e.get("name") == name]:
            return found
    return []


Shape = TypeVar("Shape")


def _entry(merger: Any, section: str, name: str, shape: type[Shape]) -> tuple[Shape, Path]:
    if (count := len(_named(merger, section, name))) != 1:
        raise ValueError(f"{section} {name!r} is {'repeated' if count else 'not found'}")
    node = next(n for n in merger.config.value[f"{section}s"] if n.value.get("name") == name)
    fields = node.value.get(section) or {}
    if isinstance(fields, dict):
        fields = {key: value for key, value in fields.items() if value is not None}
    try:
        return msgspec.convert(fields, shape), Path(node.path)
    except msgspec.ValidationError as error:
        problem = str(error).replace("Object contains unknown field", "cannot honour the field")
        raise ValueError(f"{section} {name!r}: {problem}") from None


def _settle_cluster(cluster: Cluster, directory: Path) -> None:
    cluster.server = cluster.server.rstrip("/")
    if "://" not in cluster.server:
        cluster.server = f"http://{cluster.server}"
    server = URL(cluster.server)
    if server.scheme not in ("http", "https") or not server.host or "@" in server.raw_authority:
        raise ValueError("`server` must be like https://host:port")
    _only_one(
        cluster, "certificate_authority", "certificate_authority_data", "insecure_skip_tls_verify"
    )
    cluster.certificate_authority = _beside(directory, cluster.certificate_authority)


def _settle_user(user: User, directory: Path) -> None:
    _only_one(user, "client_certificate", "client_certificate_data")
    _only_one(user, "client_key", "client_key_data")
    _only_one(user, "token", "username")
    _only_one(user, "exec", "auth_provider")
    if user.auth_provider and user.auth_provider.name != "oidc":
        name = user.auth_provider.name
        raise ValueError(f"cannot honour `auth-provider` {name!r}; use its exec plugin")
    user.client_certificate = _beside(directory, user.client_certificate)
    user.client_key = _beside(directory, user.client_key)
    user.token_file = _beside(directory, user.token_file)
    if user.exec and os.sep in user.exec.command:  # A bare name is looked for on the PATH.
        user.exec.command = _beside(directory, user.exec.command)


def _only_one(entry: _Entry, *fields: str) -> None:
    given = [f"`{name.replace('_', '-')}`" for name in fields if getattr(entry, name)]
    if len(given) > 1:
        raise ValueError(f"{given[0]} cannot go with {given[1]}")


def _beside(directory: Path, path: str) -> str:
    return path and os.path.normpath(directory / path)


def _spell(paths: Sequence[Path]) -> str:
    return os.pathsep.join(map(str, paths))


def _in_pod() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST"))


def _own_namespace() -> str:
    if _in_pod():
        with contextlib.suppress(OSError):
            file = SERVICE_ACCOUNT / "namespace"
            return os.environ.get("POD_NAMESPACE") or file.read_text().strip()
    return "default"


def _service_account() -> Target:
    host = os.environ["KUBERNETES_SERVICE_HOST"]
    port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = Cluster(server, certificate_authority=str(SERVICE_ACCOUNT / "ca.crt"))
    return Target(cluster, User(token_file=str(SERVICE_ACCOUNT / "token")), _own_namespace())
