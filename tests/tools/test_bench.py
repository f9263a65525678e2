"""The benchmark's report. Its speeds are not tested."""

import dataclasses
import json

from rocarray.tools import cli
from rocarray.tools.bench import command, quantized, workloads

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
    monkeypatch.setattr(command, "workloads", lambda size: [honest._replace(case=wrong)])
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


def test_an_unknown_case_lists_the_groups(capsys):
    assert cli.main([*SMALL, "--only", "nothing"]) == 1
    assert "the groups are elementwise, reductions" in capsys.readouterr().err
