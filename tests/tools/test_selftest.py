"""The selftest passes what is right, names what is wrong, and keeps its report through a crash."""

import getpass
import json
import os
import socket
import textwrap
from pathlib import Path

import pytest

from rocarray.backends.source import KERNELS
from rocarray.tools import catalogue, cli, doctor, report_file
from rocarray.tools.doctor.facts import Card, Facts
from rocarray.tools.selftest import report, runner
from tests import standins
from tests.support import smallest_cases

#: Python runs a sitecustomize module as it starts, and so do the selftest's children.
PLANT = """
import dataclasses, os
from rocarray.backends import source
from rocarray.tools import catalogue

def entry(kernel, real=source.entry):
    for operation, prefix in {faults!r}.items():
        if kernel.name.startswith(operation):
            return real(kernel).replace(kernel.body, prefix + kernel.body)
    return real(kernel)

source.entry = entry
catalogue.all_cases = lambda real=catalogue.all_cases: [
    dataclasses.replace(case, name="chosen " + case.name)
    for case in real()
    if case.name in [f"{{name}} of float32" for name in {operations!r}]
]
"""
OPERATIONS = ("add", "subtract", "multiply", "divide", "sqrt")


@pytest.fixture
def selftest(tmp_path, monkeypatch):
    """Run the command in an empty folder. The doctor is left out unless it is asked for."""
    monkeypatch.chdir(tmp_path)

    def run(*words, with_doctor=False, facts=None):
        with monkeypatch.context() as patch:
            if not with_doctor:
                patch.setattr(doctor, "diagnose", lambda: doctor.Diagnosis(facts or Facts(), []))
            return cli.main(["selftest", *words])

    return run


@pytest.fixture
def plant(tmp_path, monkeypatch):
    """Cut the catalogue down to OPERATIONS, and put statements at the start of their kernels."""

    def plant(then="", **faults):
        script = PLANT.format(faults=faults, operations=OPERATIONS) + textwrap.dedent(then)
        folder = tmp_path / "planted"
        folder.mkdir()
        (folder / "sitecustomize.py").write_text(script)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        names = [f"chosen {name} of float32" for name in OPERATIONS]
        chosen = {runner.checks.Check("kernels", name): None for name in names}
        monkeypatch.setattr(runner.checks, "cases", lambda: chosen)

    return plant


def read(path="rocarray-selftest.json"):
    return json.loads(Path(path).read_text())


def statuses(data):
    return {check["name"].split()[1]: check["status"] for check in data["checks"]}


def test_a_passing_run_and_its_report(selftest, monkeypatch, capsys):
    monkeypatch.setenv("API_TOKEN", "hunter2")
    monkeypatch.setenv("ROCM_PATH", str(Path.home() / "rocm"))
    assert selftest("--device", "cpu", "--only", "copies", with_doctor=True) == 0
    data = read()
    assert (data["verdict"], data["device"]["name"]) == ("passed", "cpu")
    assert data["families"]["copies"]["passed"] == len(data["checks"]) > 5
    assert data["doctor"]["machine"]["environment"]["ROCM_PATH"] == "~/rocm"
    assert "numpy" in data["doctor"]["machine"]["versions"]
    assert "hunter2" not in json.dumps(data)
    assert "Selftest passed on cpu, which is not an AMD GPU" in capsys.readouterr().out
    assert os.listdir() == ["rocarray-selftest.json"]


@pytest.mark.slow
def test_the_blas_is_checked_where_it_serves_and_skipped_elsewhere(selftest):
    assert selftest("--device", "cpu", "--only", "product, batched") == 0
    found = {check["name"].split()[0]: check["status"] for check in read()["checks"]}
    assert (found["float32"], found["bfloat16"]) == ("passed", "skipped")
    assert selftest("--device", "cpu", "--only", "bfloat16 product, ", "--overwrite") == 1
    assert read()["verdict"] == "incomplete"


def test_a_wrong_result_is_a_failure(selftest, plant, capsys):
    plant(subtract="in1 = in0;")
    assert selftest("--device", "cpu") == 1
    data = read()
    assert data["verdict"] == "failed"
    assert statuses(data) == {**dict.fromkeys(OPERATIONS, "passed"), "subtract": "wrong"}
    assert data["families"]["array/elementwise.hip"]["failed"] == 1
    assert "wrong: chosen subtract of float32" in capsys.readouterr().out


@pytest.mark.slow
def test_a_crash_and_a_compile_error_cost_only_their_own_checks(selftest, plant):
    plant(subtract="__builtin_trap();", divide="no_such_function();")
    assert selftest("--device", "cpu") == 1
    data = read()
    failures = {"subtract": "crashed", "divide": "error"}
    assert statuses(data) == {**dict.fromkeys(OPERATIONS, "passed"), **failures}
    details = {check["status"]: check["detail"] for check in data["checks"]}
    assert "killed by signal" in details["crashed"]
    assert "no_such_function" in details["error"]
    assert len(data["batch_failures"]) == 1
    assert str(KERNELS) not in json.dumps(data)


@pytest.mark.slow
def test_kernels_are_compiled_together(selftest, plant, tmp_path, monkeypatch):
    plant()
    monkeypatch.setenv("ROCARRAY_CACHE_DIR", str(tmp_path / "cache"))
    assert selftest("--device", "cpu") == 0
    built = [path.name.partition("-")[0] for path in (tmp_path / "cache").iterdir()]
    assert built.count("several") == 1
    assert not [name for name in built if name.startswith(OPERATIONS)]


@pytest.mark.slow
def test_a_device_that_is_lost_ends_the_run(selftest, plant):
    plant(
        """
        from rocarray.backends import discovery
        if os.path.exists("opened"):
            discovery.open_cpu = lambda arch: os.abort()
        open("opened", "w").close()
        """,
        subtract="__builtin_trap();",
    )
    assert selftest("--device", "cpu") == 1
    data = read()
    assert list(statuses(data).values()) == ["passed", "crashed", *["not run"] * 3]
    assert "no longer opens" in data["stopped"]


@pytest.mark.slow
def test_the_report_is_whole_during_a_check_and_after_an_interrupt(selftest, plant, monkeypatch):
    plant()
    during, real = [], runner.Runner.run

    def run(self, result):
        if "multiply" in result.check.name:
            during.append(read())
            raise KeyboardInterrupt
        real(self, result)

    monkeypatch.setattr(runner.Runner, "run", run)
    assert selftest("--device", "cpu") == 130
    for data in (*during, read()):
        assert data["verdict"] == "incomplete"
        assert list(statuses(data).values()) == ["passed", "passed", "running", *["not run"] * 2]


def test_a_device_that_does_not_open_is_reported(selftest):
    assert selftest("--device", "hip:999") == 1
    assert read()["verdict"] == "incomplete"
    assert "device hip:999 cannot be used" in read()["stopped"]


def test_falling_back_from_an_amd_gpu_does_not_pass(selftest, plant, monkeypatch):
    plant("from rocarray.runtime import device; device._default = device.Device('cpu')")
    monkeypatch.delenv("ROCARRAY_DEVICE", raising=False)
    facts = Facts()
    facts.machine.cards.append(Card("amd", "0000:03:00.0", "0x744c", None))
    assert selftest(facts=facts) == 1
    assert "add --device cpu" in read()["stopped"]
    assert selftest("--device", "cpu", facts=facts) == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--device", "radeon", "--overwrite"], "'radeon' is not a device name"),
        (["--only", "no such text", "--overwrite"], "array/elementwise.hip"),
        (["--timeout", "nan", "--overwrite"], "positive number"),
        (["--report", "rocarray-selftest.json"], "add --overwrite"),
    ],
)
def test_bad_arguments_leave_an_old_report_alone(selftest, plant, capsys, words, message):
    plant()
    Path("rocarray-selftest.json").write_text("mine")
    assert selftest("--device", "cpu", *words) == 1
    assert message in capsys.readouterr().err
    assert Path("rocarray-selftest.json").read_text() == "mine"


def test_a_file_is_replaced_only_on_request(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rocarray-selftest.json").write_text("mine")
    names = [report_file.ReportFile("selftest", None, overwrite=False).path.name for _ in range(2)]
    assert names == ["rocarray-selftest-2.json", "rocarray-selftest-3.json"]
    assert Path("rocarray-selftest.json").read_text() == "mine"

    Path("link").symlink_to("rocarray-selftest.json")
    report_file.ReportFile("selftest", Path("link"), overwrite=True).write(
        report.Report().as_data()
    )
    assert Path("link").is_symlink()
    assert read()["verdict"] == "incomplete"

    os.mkfifo("pipe")
    for place in ("pipe", "."):
        with pytest.raises(ValueError, match="is not a file"):
            report_file.ReportFile("selftest", Path(place), overwrite=True)
    with pytest.raises(OSError, match="name another place with --report"):
        report_file.ReportFile("selftest", Path("absent/report.json"), overwrite=False)


def test_names_are_taken_out(monkeypatch):
    monkeypatch.setenv("HOME", "/users/ada")
    monkeypatch.setattr(getpass, "getuser", lambda: "ada")
    monkeypatch.setattr(socket, "gethostname", lambda: "engine")
    before_and_after = {
        "/users/ada/rocm/lib: no": "~/rocm/lib: no",
        "/scratch/ada/rocm": "/scratch/<user>/rocm",
        "/home/charles/rocm": "/home/<user>/rocm",
        "built by ada@engine": "built by <user>@<host>",
        "0,GPU-4b2c1a9e0d3f5a67": "0,GPU-<serial>",
        "/opt/rocm/lib/adapter.so": "/opt/rocm/lib/adapter.so",
    }
    cleaned = report_file.anonymizer()({"nested": [*before_and_after, 3]})
    assert cleaned == {"nested": [*before_and_after.values(), 3]}


@pytest.mark.slow
def test_a_hang_costs_only_its_own_check(selftest, plant):
    plant(subtract='for (;;) asm volatile("");')
    assert selftest("--device", "cpu", "--timeout", "15") == 1
    assert statuses(read()) == {**dict.fromkeys(OPERATIONS, "passed"), "subtract": "crashed"}


@pytest.mark.slow
def test_every_family_on_an_amd_stand_in(selftest, monkeypatch):
    everything = runner.checks.cases()
    runnable = {case.name for case in catalogue.all_cases() if not case.compile_only}
    assert runnable <= {check.name for check in everything}
    sample = smallest_cases("gfx1201").values()
    chosen = [check for check in everything if check.group != "kernels" or check.name in sample]
    monkeypatch.setattr(runner.checks, "cases", lambda: dict.fromkeys(chosen))
    for name, value in standins.environment(["gfx1201"]).items():
        monkeypatch.setenv(name, value)
    status = selftest(with_doctor=True)
    data = read()
    assert [check for check in data["checks"] if check["status"] != "passed"] == []
    assert (status, data["batch_failures"]) == (0, [])
    assert data["device"]["name"] == data["doctor"]["default_device"] == "hip:0"
    families = {str(path.relative_to(KERNELS)) for path in KERNELS.rglob("*.hip")}
    assert set(data["families"]) == families | {"copies", "vendor BLAS"}
