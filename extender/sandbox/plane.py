"""etcd, kube-apiserver, kube-controller-manager and kube-scheduler, on loopback."""

import secrets
from pathlib import Path

import yaml

from extender.sandbox.api import Api, Object, until
from extender.sandbox.processes import Process, Processes
from extender.sandbox.programs import SandboxError, control_plane

# All that the scenarios need. The node controllers stay off, so nodes are plain objects.
_CONTROLLERS = (
    "cronjob,daemonset,deployment,disruption,garbagecollector,job,namespace,replicaset,"
    "replicationcontroller,resourcequota,serviceaccount,serviceaccount-token,statefulset"
)


class ControlPlane:
    address = "127.0.0.1"
    controllers = _CONTROLLERS

    def __init__(self, processes: Processes, version: str) -> None:
        self._processes = processes
        self._directory = processes.directory
        self._minor = int(version.split(".")[1])
        self.token = secrets.token_hex(16)
        self.programs = control_plane(version)
        self.running: dict[str, Process] = {}
        self.etcd_url = f"http://127.0.0.1:{processes.free_port()}"
        self.port = self._api_port()
        self.scheduler_port = processes.free_port()
        self.ca = self._directory / "apiserver.crt"
        self.url = f"https://{self.address}:{self.port}"
        self.api = Api(self.url, self.ca, self.token)
        self.kubeconfig = self.write_kubeconfig("admin", {"token": self.token})
        (self._directory / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")

    def write_kubeconfig(self, name: str, user: Object, server: str | None = None) -> Path:
        cluster = {
            "server": server or self.url,
            "certificate-authority": str(self.ca),
        }
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": name}}],
            "current-context": "sandbox",
        }
        path = self._directory / f"{name}.kubeconfig"
        path.write_text(yaml.safe_dump(kubeconfig))
        return path

    def start_etcd(self) -> None:
        peer = f"http://127.0.0.1:{self._processes.free_port()}"
        self._start(
            "etcd",
            f"--listen-client-urls={self.etcd_url}",
            f"--advertise-client-urls={self.etcd_url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--heartbeat-interval=20",
            "--election-timeout=100",
            "--unsafe-no-fsync",
            "--quota-backend-bytes=8000000000",
            # Without it, a watch that gives no version fails with "Too large resource version".
            "--experimental-watch-progress-notify-interval=1s",
        )

    def start_api_server(self) -> None:
        self._start(
            "kube-apiserver",
            f"--etcd-servers={self.etcd_url}",
            f"--bind-address={self.address}",
            f"--advertise-address={self.address}",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            "--cert-dir=.",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            # The key that it makes for its own certificate serves for tokens too.
            "--service-account-key-file=apiserver.key",
            "--service-account-signing-key-file=apiserver.key",
            "--service-account-issuer=https://sandbox.invalid",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--enable-admission-plugins=PodNodeSelector",
            *self._api_flags(),
        )
        self.await_ready("kube-apiserver", self.api)

    def start_controllers(self) -> None:
        self._start(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={self.controllers}",
            "--service-account-private-key-file=apiserver.key",
            f"--root-ca-file={self.ca}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=200",
            "--kube-api-burst=200",
        )

    def start_scheduler(
        self, configuration: Object, kubeconfig: Path | None = None, **env: str
    ) -> None:
        """The configuration is used as it is, but for its kubeconfig and default rate limit."""
        connection = {"qps": 5000, "burst": 5000} | configuration.get("clientConnection", {})
        connection["kubeconfig"] = str(kubeconfig or self.kubeconfig)
        path = self._directory / "scheduler.yaml"
        path.write_text(
            yaml.safe_dump(
                {
                    "apiVersion": "kubescheduler.config.k8s.io/v1",
                    "kind": "KubeSchedulerConfiguration",
                    "leaderElection": {"leaderElect": False},
                }
                | configuration
                | {"clientConnection": connection}
            )
        )
        self._start(
            "kube-scheduler",
            f"--config={path}",
            f"--bind-address={self.address}",
            f"--secure-port={self.scheduler_port}",
            f"--tls-cert-file={self.ca}",
            "--tls-private-key-file=apiserver.key",
            "--authorization-always-allow-paths=/readyz,/metrics,/debug/pprof/heap",
            **env,
        )
        scheduler = Api(f"https://{self.address}:{self.scheduler_port}", self.ca)
        self.await_ready("kube-scheduler", scheduler)

    def await_ready(self, program: str, api: Api) -> None:
        def is_ready() -> bool:
            if self.running[program].poll() is not None:
                log = self._processes.log(program).read_text()
                raise SandboxError(f"{program} has exited: {log[-1000:]}")
            return api.answers("/readyz")

        until(is_ready, program, 300)

    def _api_port(self) -> int:
        return self._processes.free_port()

    def _api_flags(self) -> list[str]:
        policies = "v1beta1" if self._minor >= 34 else "v1alpha1"
        return [
            "--feature-gates=MutatingAdmissionPolicy=true",
            f"--runtime-config=admissionregistration.k8s.io/{policies}=true",
        ]

    def _start(self, program: str, *flags: str, **env: str) -> None:
        path = self.programs / program
        self.running[program] = self._processes.start(program, path, *flags, env=env)
