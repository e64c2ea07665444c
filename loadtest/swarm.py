"""`make loadtest`: locust, headless, against an extender that watches a sandbox.

Options go to locust: `make loadtest ARGS="--nodes 5000 --run-time 1m"`.
"""

import argparse
import itertools
import subprocess
import sys
from pathlib import Path

from extender.sandbox.cluster import Cluster
from extender.sandbox.seeding import seed
from loadtest import large


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    options, rest = parser.parse_known_args()
    Path("reports").mkdir(exist_ok=True)
    with Cluster(bare=True) as cluster:
        seed(cluster.plane, itertools.chain(large.basics(), large.nodes(options.nodes)))
        extender = cluster.service(large.SETTINGS)
        extender.start()
        locust = [sys.executable, "-m", "locust", "-f", Path(__file__).with_name("locustfile.py")]
        flags = [
            "--headless",
            "--only-summary",
            "--users=1",
            "--run-time=20s",
            "--html=reports/locust.html",
        ]
        return subprocess.call(
            [*locust, *flags, f"--host={extender.url}", f"--nodes={options.nodes}", *rest]
        )


if __name__ == "__main__":
    sys.exit(main())
