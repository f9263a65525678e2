"""The benchmark's report. Its speeds are not tested."""

import dataclasses
import json
import os

import pytest

from rocarray.backends.worker import Worker
from rocarray.tools import cli
from rocarray.tools.bench import experts, quantized, quick, session, workloads

SMALL = ["bench", "--size", "14", "--peers", "numpy"]


def test_json_has_every_library_and_the_copy_rate(capsys):
    assert cli.main([*SMALL, "--only", "a + row", "--only", "var, whole", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [case["name"] for case in report["cases"]] == ["a + row", "var, whole"]
    case = report["cases"][1]
    assert case["correct"]
    assert list(case["seconds"]) == ["rocarray", "numpy"]
    rate = 4 * (2**14 + 1) / case["seconds"]["rocarray"]
    assert case["of_copy_rate"] == rate / report["copy_bytes_per_second"]


def test_a_wrong_answer_is_shown_and_fails(capsys, monkeypatch):
    honest = next(workloads.workloads(2**14))
    wrong = dataclasses.replace(honest.case, reference=lambda np, a, b: a - b)
    monkeypatch.setattr(session, "workloads", lambda size: [honest._replace(case=wrong)])
    assert cli.main([*SMALL, "--only", "elementwise"]) == 1
    assert "WRONG ANSWER" in capsys.readouterr().out


def test_quantized_products_are_checked_and_compared_with_float16(capsys, monkeypatch):
    arguments = [*SMALL, "--only", "int4 weight, 1 row"]
    assert cli.main([*arguments, "--json"]) == 0
    (case,) = json.loads(capsys.readouterr().out)["quantized"]
    assert case["speed_over_float16"] == case["seconds"]["float16"] / case["seconds"]["quantized"]
    honest = quantized.linear
    monkeypatch.setattr(quantized, "linear", lambda x, weight: honest(x, weight)[:, ::-1])
    assert cli.main(arguments) == 1
    assert "WRONG ANSWER" in capsys.readouterr().out


@pytest.mark.slow
def test_products_with_experts_are_checked_and_count_the_weights_that_they_use(capsys, monkeypatch):
    arguments = [*SMALL, "--only", "experts, 1 token"]
    assert cli.main([*arguments, "--json"]) == 0
    (case,) = json.loads(capsys.readouterr().out)["quantized"]
    one = experts.quantize(experts.uniform(case["shape"][1:], "float16"), "int4")
    used = case["weight_bytes_per_second"] * case["seconds"]["replayed"]
    assert used == pytest.approx(8 * one.nbytes)
    honest = experts.expert_linear
    monkeypatch.setattr(experts, "expert_linear", lambda *given: honest(*given)[:, ::-1])
    assert cli.main(arguments) == 1
    assert "WRONG ANSWER" in capsys.readouterr().out


def test_an_unknown_case_lists_the_groups(capsys):
    assert cli.main([*SMALL, "--only", "nothing"]) == 1
    assert "the groups are elementwise, reductions" in capsys.readouterr().err


def test_a_row_is_printed_before_the_next_is_timed(capsys, monkeypatch):
    honest, printed = session.measure.time_workload, []

    def watched(*arguments):
        printed.append(capsys.readouterr().out)
        return honest(*arguments)

    monkeypatch.setattr(session.measure, "time_workload", watched)
    assert cli.main([*SMALL, "--only", "a + row", "--only", "var, whole"]) == 0
    assert ["a + row" in text for text in printed] == [False, True]


@pytest.mark.parametrize("power", [12, 20, 24, 27, 30])
def test_quick_finds_its_rows_at_every_size(power):
    names = [row.name for row in quick.rows(2**power)]
    assert len(set(names)) == len(quick._ROWS)


def _fate(device, size, peers, name):
    """In the child, in the place of `quick._measure`."""
    if name == "sum, whole":
        os.abort()
    if name == "sum, down columns":
        os.read(os.pipe()[0], 1)
    return quick._measure(device, size, peers, name)


def _no_findings():
    return {"ok": True}, False


def test_quick_outlives_a_crash_and_a_hang_and_reports_them(capsys, monkeypatch, tmp_path):
    honest = Worker.call
    stand_ins = {quick._measure: _fate, quick._diagnose: _no_findings}

    def call(worker, function, *arguments):
        if arguments[-1:] == ("sum, down columns",):  # the rest of the time goes by
            monkeypatch.setattr(quick.time, "monotonic", lambda: clock() + next(jumps, 1e4))
        return honest(worker, stand_ins.get(function, function), *arguments)

    clock, jumps = quick.time.monotonic, iter([0])
    monkeypatch.setattr(Worker, "call", call)
    monkeypatch.chdir(tmp_path)
    only = ["--only", "reductions", "--only", "latency a + b", "--only", "as a graph"]
    assert cli.main([*SMALL, "--quick", "--seconds", "900", *only]) == 1
    report = json.loads((tmp_path / "rocarray-bench.json").read_text())
    assert [(c["name"], c["correct"]) for c in report["cases"]] == [("a + b, 1000 elements", True)]
    assert "signal 6" in report["failed"]["sum, whole"]
    assert report["left_out"] == {
        "sum, down columns": "stopped after 300 seconds",
        "100 small operations, as a graph": "no time was left",
    }
    assert report["doctor"] == {"ok": True}
    assert "Left out (no time was left): 100 small operations" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "message"),
    [(["--report", "a.json"], "belong to --quick"), (["--quick", "--seconds", "0"], "positive")],
)
def test_bad_options_leave_no_report(words, message, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert cli.main([*SMALL, *words]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
