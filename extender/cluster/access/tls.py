"""Certificates as a kubeconfig gives them, checked as Go checks them."""

import base64
import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from extender.cluster.errors import ClusterError


def read_field(name: str, file: str, data: str = "") -> bytes:
    """A field that names a file, or its twin that holds the contents in base64."""
    try:
        return Path(file).read_bytes() if file and not data else base64.b64decode(data)
    except OSError as error:
        raise ClusterError(f"cannot read `{name}` {file}: {error.strerror}") from None
    except ValueError:
        raise ClusterError(f"`{name}-data` in the kubeconfig is not base64") from None


class Tls(NamedTuple):
    authority: bytes = b""
    insecure: bool = False
    certificate: bytes = b""
    key: bytes = b""

    def context(self) -> ssl.SSLContext:
        # From Python 3.13, create_default_context refuses the certificates of older clusters.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if self.insecure:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        elif self.authority:
            try:
                context.load_verify_locations(cadata=self.authority.decode("ascii", "ignore"))
            except (ssl.SSLError, ValueError):
                raise ClusterError("`certificate-authority` is not a PEM certificate") from None
        else:
            context.load_default_certs()
        if self.certificate:
            try:
                with _as_file(self.certificate) as certificate, _as_file(self.key) as key:
                    context.load_cert_chain(certificate, key, password="")
            except OSError as error:
                problem = f"cannot use `client-certificate` with `client-key`: {error}"
                raise ClusterError(problem) from None
        return context


@contextmanager
def _as_file(contents: bytes) -> Iterator[str]:
    """`ssl` reads only files. A pipe keeps a key off the disk, which in a pod is read-only."""
    reading, writing = os.pipe()
    with os.fdopen(reading):
        with os.fdopen(writing, "wb", buffering=0) as pipe:
            os.set_blocking(writing, False)
            pipe.write(contents)
        yield f"/dev/fd/{reading}"
