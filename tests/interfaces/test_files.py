"""The config file and manifests, as people save them."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml

from extender.cli.config import load_settings
from extender.cli.manifests import read_manifests
from extender.cli.terminal import Failure
from extender.model.settings import Settings
from extender.sandbox import objects
from extender.sandbox.programs import control_plane, kubernetes_version

CLEAN = "daemons:\n  evictFor: [logging, 'no']\n  evictAfter: 90s\n"
VERSION_1 = Path(__file__).parent / "config-v1.yaml"


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (path := tmp_path / "file").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return path

    return save


def test_every_key_of_the_first_release_still_opens():
    stored = yaml.safe_load(VERSION_1.read_text())
    loaded = load_settings(VERSION_1).model_dump(mode="json", by_alias=True)
    assert all(values.items() <= loaded[section].items() for section, values in stored.items())


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"---\n{CLEAN}tabu:\n  # firstBan: 5s\n---\n",
        "daemons:\n  evictFor: Logging, no\n  evictAfter: 1m 30s\n  holdFor: ~\n",
        '{"daemons": {"evictFor": ["logging", "no"], "evictAfter": "1.5m"}}',
    ],
    ids=range(5),
)
def test_the_same_settings_however_they_are_saved(saved, content):
    settings = load_settings(saved(content))
    assert settings == load_settings(saved(CLEAN))
    assert (settings.daemons.evict_for, settings.daemons.evict_after) == (("logging", "no"), 90)


@pytest.mark.parametrize("number", ["1e+09", "2.000001e+09", "-1e+06"])
def test_a_number_as_helm_renders_it(saved, number):
    settings = load_settings(saved(f"daemons:\n  minPriority: {number}"))
    assert settings.daemons.min_priority == float(number)


def test_an_empty_file_is_the_defaults(saved):
    assert load_settings(saved("# nothing\n")) == Settings()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("daemons:\n  evictfor: [a]", "daemons: unknown key 'evictfor'; did you mean 'evictFor'?"),
        ("deamons: {}", "did you mean 'daemons'?"),
        ("daemons:\nevictFor: [a]", "did you mean 'daemons.evictFor'?"),
        ("daemons:\n  evictAfter: 30", "daemons.evictAfter: '30' is not a duration"),
        ("daemons:\n  evictFor: [kube-*]", "'kube-*' is neither a namespace"),
        ("daemons:\n  holdFor: [*]", 'write "*" in quotes'),
        ("daemons:\n  minPriority: high", "daemons.minPriority"),
        ("daemons:\n  evictFor:[a]", "daemons: expected indented"),
        ("daemons: {}\ndaemons: {}", "line 2: key 'daemons' is repeated"),
        ("tabu: {firstBan: 15m}", "firstBan must not exceed longestBan"),
        ("daemons:\n\tevictFor: [a]", "indent with spaces, not tabs"),
        ("- a", "expected one mapping"),
        ("a: " + "[" * 5000, "nested too deeply"),
        (b"a: caf\xe9\n", "not UTF-8"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_bad_config_names_the_key(saved, content, cause):
    with pytest.raises(Failure) as failure:
        load_settings(saved(content))
    assert cause in str(failure.value)


def test_the_environment_overrides_the_file_key_by_key(saved, monkeypatch):
    monkeypatch.setenv("TABU_EXTENDER_DAEMONS__EVICT_FOR", '["a", "b"]')
    monkeypatch.setenv("TABU_EXTENDER_PORT", "tcp://192.0.2.1:80")  # as a Service would set it
    daemons = load_settings(saved(CLEAN)).daemons
    assert (daemons.evict_for, daemons.evict_after) == (("a", "b"), 90)
    monkeypatch.setenv("TABU_EXTENDER_TABU__FIRST_BANN", "1s")
    with pytest.raises(Failure, match=r"environment: tabu: .* did you mean 'firstBan'"):
        load_settings(None)


AGENT = objects.daemonset("agent", annotations={"since": "2024-01-01", "mood": "\U0001f680"})
TEXT = yaml.safe_dump(AGENT)


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(AGENT, indent="\t"),
        TEXT.replace("'2024-01-01'", "2024-01-01").replace("\n", "\r\n").encode("utf-16"),
        f"Pulled: a chart\n---\n# empty\n---\nkind: Other\nenum:\n- =\n---\n{TEXT}",
        json.dumps({"kind": "List", "items": [AGENT]}),
        json.dumps({"kind": "DaemonSetList", "items": [AGENT | {"kind": None}]}),
        json.dumps([AGENT]),
        json.dumps({"kind": "list", "items": [AGENT]}),
    ],
    ids=range(7),
)
def test_manifests_as_they_come(saved, content):
    assert read_manifests([saved(content)]) == [AGENT]


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a: b: c", "line 1"),
        ("kind: DaemonSet", "no metadata.name"),
        ("a: " + "[" * 200 + "]" * 200, "nested more than 100 deep"),
        ("[" * 100_000, "nest"),
        ("kind: Daemonset", "must be spelled DaemonSet"),
        (LAUGHS, "aliases expand"),
        ("&a [*a]", "aliases expand"),
        ("a: 1\n---\n\n---\nb: {{ .Values.b }}", "line 5: a key must be text"),
        ("a: 1\n---\nb: *c", "line 3: there is no anchor"),
        ("a: é\n---\nb: \0", "line 3: control characters"),
        ('{"a": "\\ud83d"}', "line 1"),
        (b"a: caf\xe9\n", "not UTF-8 text at byte 6"),
        ("a:\n\tb: 1", "line 2: .* not tabs"),
        ("a:\xa01\nb: 2", "no-break space"),
        ("Kind: DaemonSet\nmetadata: {name: a}", "'a' has no `kind`"),
        ("kind: priorityclass\nmetadata: {name: a}", "must be spelled PriorityClass"),
        ("kind: PriorityClass\nmetadata: {name: a}\nvalue: '1'", r"PriorityClass a: .*\.value"),
        ("kind: DaemonSet\nmetadata: {name: a, namespace: no}", "metadata.namespace"),
    ],
    ids=range(18),
)
def test_bad_manifests_get_a_cause(saved, content, cause):
    with pytest.raises(Failure, match=cause):
        read_manifests([saved(content)])


SCALARS = """
    1e+09 1E3 1.0 1.5 .5 5. +1 0644 0o644 089 0x1F -0b11 1_000 _1 ._5 12:30 1:30.5 2024-01-01
    2024-01-01T10:00:00Z y N yEs Off NULL nULL ~ = << 1e999 1e-3 100m 1Gi 0x '1' "y"
"""
COMPOUNDS = [
    "!!str 1",
    "!!int '3'",
    "!unknown 1",
    "!!binary aGk=",
    "!!set {a, b}",
    "{1: a, 1.5: b, y: c, 0x10: d}",
    "{a: 1, a: 2}",
    "[&a 1, &a 2, *a]",
    "{a: 1, <<: {a: 2}}",
    "{<<: [{a: 2}, {a: 3, b: 3}], c: 1}",
    "|\n  the file ends here",
]
HEAD = "apiVersion: a/v1\nkind: A\nmetadata: {name: a}\n"
AS_JSON = json.dumps(yaml.safe_load(HEAD) | {"values": [1e9, "\U0001f680"]})


@pytest.mark.parametrize(
    "content",
    [
        HEAD + "values:" + "".join(f"\n- {value}" for value in SCALARS.split() + COMPOUNDS),
        f"{AS_JSON}{AS_JSON}\n{AS_JSON}",
        pytest.param(
            f"{AS_JSON}\n---\n{HEAD}",
            marks=pytest.mark.skipif(kubernetes_version() == "1.32", reason="its kubectl cannot"),
        ),
        f"\ufeff{HEAD}---#next\n\ufeff{HEAD}",
    ],
    ids=["values", "concatenated-json", "json-then-yaml", "joined-files"],
)
def test_manifests_are_read_as_kubectl_reads_them(saved, content):
    path, kubectl = saved(content), control_plane(kubernetes_version()) / "kubectl"
    command = [kubectl, "label", "--local", "-f", path, "-o", "jsonpath={@}{'\\n'}", "absent-"]
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    theirs = [json.loads(line).get("values") for line in printed.splitlines()]
    ours = [manifest.get("values") for manifest in read_manifests([path])]
    assert json.dumps(ours, sort_keys=True) == json.dumps(theirs, sort_keys=True)


def test_several_paths_and_directories(tmp_path, monkeypatch):
    def names(*paths):
        return [manifest["metadata"]["name"] for manifest in read_manifests(map(Path, paths))]

    monkeypatch.chdir(tmp_path)
    Path("all/deeper.yaml").mkdir(parents=True), Path("none").mkdir()
    for file in ("one", "two", "all/b.yml", "all/a.json", "all/c.txt", "all/deeper.yaml/d.yaml"):
        Path(file).write_text(json.dumps(objects.daemonset(Path(file).stem)))
    assert names("two", "all", "one", "all/a.json") == ["two", "a", "b", "one"]
    assert names("one,two") == ["one", "two"]
    with pytest.raises(Failure, match="none: holds no file"):
        names("one", "none")
