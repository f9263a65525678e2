"""The doctor reads made-up /sys and /dev trees, and names each problem and its fix."""

import errno
import json
import os
import stat
from types import SimpleNamespace

import pytest

from rocarray.backends.hip import installation
from rocarray.backends.hip.installation import Installation
from rocarray.tools import cli, doctor
from rocarray.tools.doctor import machine
from rocarray.tools.doctor.facts import LIBRARIES, Facts, Library, Rocm, Trial, Vendor
from rocarray.tools.doctor.problems import judge
from tests.rocm_layouts import Machine

NODES = "sys/devices/virtual/kfd/kfd/topology/nodes"
#: gfx_target_version, as the kernel's kfd_device.c assigns it.
TARGET_VERSIONS = {
    "gfx90a": 90010,
    "gfx90c": 90012,
    "gfx942": 90402,
    "gfx950": 90500,
    "gfx1031": 100301,
    "gfx1036": 100306,
    "gfx1100": 110000,
    "gfx1151": 110501,
    "gfx1201": 120001,
}
NO_DEVICE = "HIP finds no AMD GPU (hipErrorNoDevice)."


def write(root, name, text=""):
    path = root / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def add_card(root, slot, driver, vendor="0x1002", kind="0x030000"):
    folder = f"sys/bus/pci/devices/0000:{slot:02x}:00.0"
    for name, text in (("vendor", vendor), ("class", kind), ("device", "0x744c")):
        write(root, f"{folder}/{name}", f"{text}\n")
    if driver:
        (root / folder / "driver").symlink_to(f"../../drivers/{driver}")


def add_gpus(root, *chips):
    """What the amdgpu driver makes for working GPUs."""
    write(root, "sys/module/amdgpu/version", "6.16.6\n")
    write(root, "dev/kfd")
    write(root, f"{NODES}/0/properties", "cpu_cores_count 16\nsimd_count 0\ngfx_target_version 0\n")
    for index, chip in enumerate(chips):
        add_card(root, index + 3, "amdgpu")
        write(root, f"dev/dri/renderD{128 + index}")
        write(
            root,
            f"{NODES}/{index + 1}/properties",
            f"cpu_cores_count 0\nsimd_count 192\nsimd_per_cu 2\n"
            f"gfx_target_version {TARGET_VERSIONS[chip]}\ndrm_render_minor {128 + index}\n",
        )


def facts_of(root, environment=None, hip=(), hip_version="7.2.0", release=None):
    """The tree's facts with a whole ROCm, whose HIP lists the chips `hip` and runs on them."""
    gpus = [
        Trial(f"hip:{index}", "Radeon", chip, rocblas_kernels=True, blas="hipBLAS")
        for index, chip in enumerate(hip)
    ]
    found = machine.inspect(root, environment or {})
    found.system, found.processor = "Linux", "x86_64"
    return Facts(
        machine=found,
        libraries={name: Library(name, f"/opt/rocm/lib/lib{name}.so.1") for name in LIBRARIES},
        rocm=Rocm("/opt/rocm", hip_version, release),
        hip=Vendor(gpus, None if gpus else NO_DEVICE),
        cpu=Trial("cpu", "a processor", compiler="c++", blas="NumPy's BLAS"),
        default_device=gpus[-1].name if gpus else "cpu",
    )


def without_rocm(facts):
    facts.libraries, facts.rocm = {name: Library(name) for name in LIBRARIES}, None
    return facts


def the_problem(facts, severity, code):
    """The only problem, as the user reads it."""
    problems = judge(facts)
    assert [(each.severity, each.code) for each in problems] == [(severity, code)]
    return f"{problems[0].message}\n{problems[0].fix}"


@pytest.fixture
def refuse(monkeypatch):
    """Make opening a file fail, which permission bits cannot do to root."""
    refused, real_open = {}, os.open

    def guarded(path, *arguments, **keywords):
        if number := refused.get(str(path)):
            raise OSError(number, os.strerror(number))
        return real_open(path, *arguments, **keywords)

    monkeypatch.setattr(os, "open", guarded)
    return lambda path, number: refused.update({str(path): number})


def test_a_working_machine_has_no_problem(tmp_path):
    add_gpus(tmp_path, "gfx1100")
    add_card(tmp_path, 9, "snd_hda_intel", kind="0x040300")  # the card's audio function
    facts = facts_of(tmp_path, hip=["gfx1100"])
    assert judge(facts) == []
    assert [card.driver for card in facts.machine.cards] == ["amdgpu"]
    text = doctor.Diagnosis(facts, []).as_text()
    for fact in ("gfx1100, 96 compute units", "6.16.6", "HIP 7.2.0, in /opt/rocm", "MIOpen"):
        assert fact in text
    assert text.endswith("rocarray will use hip:0 (Radeon).")


def test_chips_are_named_from_the_topology_in_its_order(tmp_path):
    chips = [*TARGET_VERSIONS, "gfx942", "gfx90a"]  # more than nine, to sort as numbers
    add_gpus(tmp_path, *chips)
    assert [node.arch for node in machine.inspect(tmp_path, {}).nodes] == chips


def test_a_damaged_tree_is_read_as_far_as_it_goes(tmp_path):
    write(tmp_path, f"{NODES}/1/properties").write_bytes(b"\xff\nsimd_count 8\nsimd_per_cu 0\nx y")
    (tmp_path / NODES / "2/properties").mkdir(parents=True)
    (tmp_path / "dev/kfd").mkdir(parents=True)
    write(tmp_path, "sys/bus/pci/devices")
    write(tmp_path, "etc/os-release", "nonsense")
    facts = facts_of(tmp_path, {"HIP_VISIBLE_DEVICES": "\udcff", "HSA_OVERRIDE_GFX_VERSION": "²"})
    assert [(node.arch, node.compute_units) for node in facts.machine.nodes] == [(None, 8)]
    assert b"unknown chip" in doctor.Diagnosis(facts, judge(facts)).as_text().encode()


def test_no_amd_gpu_is_not_an_error(tmp_path):
    add_card(tmp_path, 1, "nvidia", vendor="0x10de")
    facts = without_rocm(facts_of(tmp_path, {"CUDA_VISIBLE_DEVICES": "0"}))
    facts.cuda.error = "No module named 'cuda'"
    found = [(each.severity, each.code) for each in judge(facts)]
    assert found == [("note", "no-gpu"), ("note", "no-rocm"), ("note", "no-cuda")]


@pytest.mark.parametrize(
    ("driver", "file", "text", "fix"),
    [
        (None, "etc/hostname", "", "sudo modprobe amdgpu"),
        (None, "etc/modprobe.d/a.conf", "# blacklist amdgpu\n", "sudo modprobe amdgpu"),
        (None, "etc/modprobe.d/a.conf", "blacklist amdgpu\n", "/etc/modprobe.d/a.conf turns it"),
        (None, "proc/cmdline", "ro quiet nomodeset\n", "/proc/cmdline turns it off"),
        (None, "sys/module/amdgpu/refcnt", "0", "sudo dmesg | grep amdgpu"),
        (None, ".dockerenv", "", "On the host"),
        ("amdgpu", "sys/module/amdgpu/refcnt", "1", "sudo dmesg | grep kfd"),
        ("vfio-pci", "etc/hostname", "", "held by the vfio-pci driver"),
    ],
)
def test_no_driver(tmp_path, driver, file, text, fix):
    add_card(tmp_path, 3, driver, kind="0x120000")
    write(tmp_path, file, text)
    assert fix in the_problem(facts_of(tmp_path), "error", "no-driver")


@pytest.mark.parametrize(
    ("absent", "fix"),
    [
        ("usr/lib/wsl/lib", "wsl --update"),
        ("usr/lib/wsl/drivers/u0202082.inf_amd64_61e8e071c4b56ef4", "Install AMD's Adrenalin"),
        ("opt/rocm/lib/librocdxg.so", "amdrocm-wsl"),
        ("nothing", "Update AMD's Adrenalin"),
    ],
)
def test_wsl_is_told_what_it_lacks(tmp_path, monkeypatch, absent, fix):
    layout = Machine(tmp_path)
    layout.wsl()
    write(tmp_path, "usr/lib/wsl/drivers/iigd_dch.inf_amd64_1/igd.so")
    write(tmp_path, "opt/rocm/lib/librocdxg.so")
    rocm = Installation(write(tmp_path, "opt/rocm/lib/libamdhip64.so"), "in the usual place")
    monkeypatch.setattr(installation, "current", lambda: rocm)
    if (tmp_path / absent).exists():
        (tmp_path / absent).rename(tmp_path / "gone")
    assert fix in the_problem(facts_of(tmp_path), "error", "no-driver")


def test_amds_older_packages_for_wsl_need_no_librocdxg(tmp_path, monkeypatch):
    layout = Machine(tmp_path)
    layout.wsl()
    layout.library("opt/rocm/lib/libhsa-runtime64.so.1", ("libdxcore.so",))
    rocm = Installation(tmp_path / "opt/rocm/lib/libamdhip64.so", "in the usual place")
    monkeypatch.setattr(installation, "current", lambda: rocm)
    assert "Update AMD's Adrenalin" in the_problem(facts_of(tmp_path), "error", "no-driver")


def test_wsl_with_another_vendors_gpu_is_not_an_error(tmp_path):
    Machine(tmp_path).wsl("nvidia")
    assert "no driver of AMD's" in the_problem(facts_of(tmp_path), "note", "no-driver")


def test_wsl_needs_no_kernel_driver(tmp_path):
    write(tmp_path, "dev/dxg")
    assert judge(facts_of(tmp_path, hip=["gfx1100"])) == []


@pytest.mark.parametrize("file", ["/dev/kfd", "/dev/dri/renderD128"])
def test_no_permission(tmp_path, refuse, file):
    add_gpus(tmp_path, "gfx1100")
    refuse(f"{tmp_path}{file}", errno.EACCES)
    told = the_problem(facts_of(tmp_path), "error", "no-permission")
    assert f"open {file}." in told
    assert "sudo usermod -a -G render,video" in told


@pytest.mark.parametrize(
    ("gid", "members", "container", "fix"),
    [
        (4321, [], False, "sudo usermod -a -G render,video,gpu $LOGNAME"),
        (4321, ["ada"], False, "after this login began. Log out"),
        (4321, [], True, "docker run --group-add 4321 "),
        (0, [], False, "sudo chgrp render /dev/kfd"),
    ],
)
def test_the_fix_for_permissions_follows_the_owner(
    tmp_path, refuse, monkeypatch, gid, members, container, fix
):
    add_gpus(tmp_path, "gfx1100")
    refuse(tmp_path / "dev/kfd", errno.EACCES)
    with monkeypatch.context() as patch:
        status = SimpleNamespace(st_gid=gid, st_mode=stat.S_IFCHR)
        patch.setattr(machine.Path, "stat", lambda *_, **__: status)
        group = SimpleNamespace(gr_name="gpu", gr_mem=members)
        patch.setattr(machine.grp, "getgrgid", lambda _: group)
        patch.setattr(machine.pwd, "getpwuid", lambda _: SimpleNamespace(pw_name="ada"))
        facts = facts_of(tmp_path, {"container": "podman"} if container else {})
    assert fix in the_problem(facts, "error", "no-permission")


@pytest.mark.parametrize("absent", ["dev/kfd", "dev/dri/renderD128"])
def test_a_container_without_the_device_files(tmp_path, absent):
    add_gpus(tmp_path, "gfx1100")
    write(tmp_path, ".dockerenv")
    (tmp_path / absent).unlink()
    told = the_problem(facts_of(tmp_path), "error", "container")
    assert "--device /dev/kfd --device /dev/dri" in told


@pytest.mark.parametrize(
    ("number", "code", "words"),
    [(errno.EPERM, "container", "ask for a GPU"), (errno.EINVAL, "no-driver", "Invalid argument")],
)
def test_a_device_file_that_refuses_for_another_reason(tmp_path, refuse, number, code, words):
    add_gpus(tmp_path, "gfx1100")
    refuse(tmp_path / "dev/kfd", number)
    assert words in the_problem(facts_of(tmp_path), "error", code)


def test_a_container_with_one_gpu_of_two_has_no_problem(tmp_path):
    add_gpus(tmp_path, "gfx942", "gfx942")
    write(tmp_path, ".dockerenv")
    (tmp_path / "dev/dri/renderD128").unlink()
    assert judge(facts_of(tmp_path, hip=["gfx942"])) == []


def test_no_rocm(tmp_path):
    add_gpus(tmp_path, "gfx1201")
    told = the_problem(without_rocm(facts_of(tmp_path)), "error", "no-rocm")
    assert '"rocm[libraries,device-gfx1201]"' in told


def test_a_rocm_in_another_place(tmp_path):
    add_gpus(tmp_path, "gfx1201")
    for release in ("7.2.0", "10.0.0"):
        write(tmp_path, f"opt/rocm-{release}/lib/libamdhip64.so")
    write(tmp_path, "opt/rocm-11.0.0/left-by-an-uninstall")
    facts = without_rocm(facts_of(tmp_path, {"ROCM_PATH": "/opt/rcom"}))
    told = the_problem(facts, "error", "no-rocm")
    assert "ROCM_PATH is /opt/rcom" in told
    assert "export ROCM_PATH=/opt/rocm-10.0.0" in told


@pytest.mark.parametrize(("processor", "fix"), [("x86_64", "pip install"), ("aarch64", "only")])
def test_no_hip_python(tmp_path, processor, fix):
    add_gpus(tmp_path, "gfx1100")
    facts = without_rocm(facts_of(tmp_path))
    facts.bindings_error, facts.machine.processor = "No module named 'rocm'", processor
    assert fix in the_problem(facts, "error", "no-hip-python")


@pytest.mark.parametrize(
    ("chip", "hip_version", "release", "needed"),
    [
        ("gfx950", "6.4.43484", None, "7.0"),
        ("gfx1201", "6.3.42134", None, "6.4.1"),
        ("gfx1201", "6.4.43482", "6.4.0", "6.4.1"),
        ("gfx1100", "5.7.31921", None, "6.3"),
        ("gfx1201", "6.4.43483", "6.4.1", None),
        ("gfx1201", "6.4.43483", None, None),
        ("gfx950", "7.15.0", "10.0.0", None),
    ],
)
def test_a_rocm_too_old_for_the_chip(tmp_path, chip, hip_version, release, needed):
    add_gpus(tmp_path, chip)
    working = facts_of(tmp_path, hip=[chip], hip_version=hip_version, release=release)
    if needed is None:
        assert judge(working) == []
        return
    assert f"ROCm {needed} or newer" in the_problem(working, "warning", "rocm-too-old")
    failing = facts_of(tmp_path, hip_version=hip_version, release=release)
    assert f"device-{chip}" in the_problem(failing, "error", "rocm-too-old")


def test_a_chip_that_hiprtc_refuses_is_told_once(tmp_path):
    facts = facts_of(tmp_path, hip=["gfx1310"])
    facts.compile_errors["gfx1310"] = facts.hip.gpus[0].error = "cannot compile for gfx1310"
    assert "Install a newer ROCm" in the_problem(facts, "error", "rocm-too-old")


@pytest.mark.parametrize(
    ("environment", "fix"),
    [
        ({}, "export ROCR_VISIBLE_DEVICES=1"),
        ({"HIP_VISIBLE_DEVICES": "1,0"}, "export HIP_VISIBLE_DEVICES=0"),
    ],
)
def test_an_integrated_gpu_listed_first(tmp_path, environment, fix):
    facts = facts_of(tmp_path, environment, hip=["gfx1036", "gfx1100"])
    (problem,) = (each for each in judge(facts) if each.code == "integrated-first")
    assert problem.severity == "warning"
    assert "own choice is hip:1" in problem.message
    assert problem.fix.endswith(fix)


def test_an_integrated_gpu_is_found_when_hip_does_not_start(tmp_path):
    add_gpus(tmp_path, "gfx90c", "gfx1100")
    facts = facts_of(tmp_path)
    problems = judge(facts)
    assert [each.code for each in problems] == ["hip-fails", "integrated-first"]
    assert NO_DEVICE in problems[0].message
    assert f"none: {NO_DEVICE}" in doctor.Diagnosis(facts, problems).as_text()


@pytest.mark.parametrize("chips", [["gfx1151"], ["gfx1100", "gfx1036"], ["gfx942"] * 4])
def test_an_integrated_gpu_in_its_place_is_no_problem(tmp_path, chips):
    facts = facts_of(tmp_path, hip=chips)
    for gpu in facts.hip.gpus:
        gpu.integrated = gpu.arch != "gfx1100"
    assert [each.code for each in judge(facts)] == ["mixed-chips"] * (len(set(chips)) > 1)


@pytest.mark.parametrize("name", ["HSA_OVERRIDE_GFX_VERSION", "HSA_OVERRIDE_GFX_VERSION_1"])
def test_an_override(tmp_path, name):
    add_gpus(tmp_path, "gfx1031")
    facts = facts_of(tmp_path, {name: "10.3.0"}, hip=["gfx1030"])
    told = the_problem(facts, "warning", "gfx-override")
    assert "passes gfx1031 off as gfx1030" in told
    assert told.endswith(f"unset {name}")
    assert "stops ROCm" in the_problem(facts_of(tmp_path, {name: "10.3"}), "error", "gfx-override")


@pytest.mark.parametrize("name", [f"{who}_VISIBLE_DEVICES" for who in ("HIP", "ROCR", "CUDA")])
def test_visible_devices(tmp_path, name):
    add_gpus(tmp_path, "gfx942", "gfx942")
    some = facts_of(tmp_path, {name: "1"}, hip=["gfx942"])
    assert "HIP sees 1 of 2" in the_problem(some, "warning", "visible-devices")
    for value in ("", "-1", "2", "all,0"):
        told = the_problem(facts_of(tmp_path, {name: value}), "error", "visible-devices")
        assert "hides every AMD GPU" in told
        assert told.endswith(f"unset {name}")
    innocent = judge(facts_of(tmp_path, {name: "1"}))
    assert [each.code for each in innocent if each.severity == "error"] == ["hip-fails"]


def test_no_rocblas_kernels(tmp_path):
    facts = facts_of(tmp_path, hip=["gfx1031"])
    facts.hip.gpus[0].rocblas_kernels, facts.hip.gpus[0].blas = False, None
    assert "device-gfx1031" in the_problem(facts, "warning", "no-rocblas-kernels")
    facts.machine.environment["ROCBLAS_TENSILE_LIBPATH"] = "/old"
    assert "unset ROCBLAS_TENSILE_LIBPATH" in the_problem(facts, "warning", "no-rocblas-kernels")


@pytest.mark.parametrize(("name", "severity"), [("hipblas", "warning"), ("MIOpen", "note")])
def test_a_library_counts_by_what_depends_on_it(tmp_path, name, severity):
    facts = facts_of(tmp_path, hip=["gfx1100"])
    facts.libraries[name].error = "libstdc++.so.6: version `GLIBCXX_3.4.30' not found"
    assert "libstdcxx-ng" in the_problem(facts, severity, "library-does-not-load")


def test_a_missing_compiler_is_told_once(tmp_path):
    facts = facts_of(tmp_path, hip=["gfx1100"])
    facts.libraries["hiprtc"], facts.hip.gpus[0].error = Library("hiprtc"), "no libhiprtc.so"
    assert "no hiprtc" in the_problem(facts, "error", "library-missing")


@pytest.mark.parametrize(
    ("field", "code"), [("error", "device-fails"), ("blas_error", "blas-fails")]
)
def test_a_failure_is_an_error_on_the_default_device_alone(tmp_path, field, code):
    for index, severity in enumerate(("warning", "error")):
        facts = facts_of(tmp_path, hip=["gfx1100", "gfx1100"])
        setattr(facts.hip.gpus[index], field, "Memory access fault")
        assert "Memory access fault" in the_problem(facts, severity, code)


def test_exit_status_and_json(tmp_path, monkeypatch, capsys):
    add_gpus(tmp_path, "gfx1100")
    environment = {"HIP_VISIBLE_DEVICES": "0", "API_TOKEN": "secret"}
    for chips, status in ((["gfx1100"], 0), ([], 1)):
        facts = facts_of(tmp_path, environment, hip=chips)
        monkeypatch.setattr(doctor.probe, "gather", lambda _, facts=facts: facts)
        assert cli.main(["doctor", "--json"]) == status
        data = json.loads(capsys.readouterr().out)
        assert data["ok"] == (status == 0)
        assert data["machine"]["environment"] == {"HIP_VISIBLE_DEVICES": "0"}
        assert data["machine"]["nodes"][0]["arch"] == "gfx1100"
        assert cli.main(["doctor"]) == status
        assert ("cannot use the AMD GPU" in capsys.readouterr().out) == (status == 1)
