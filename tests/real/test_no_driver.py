"""The real build on a machine with no driver, and with the toolkit's real stub."""

import os
from pathlib import Path

import pytest

import gpuprobe

STUB = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "lib64/stubs/libcuda.so")


@pytest.fixture
def bare(host):
    vendors = [path.read_text() for path in Path("/sys/bus/pci/devices").glob("*/vendor")]
    host = host.with_env(LD_LIBRARY_PATH=None)
    has_driver = host.python("-c", "import ctypes; ctypes.CDLL('libcuda.so.1')").returncode == 0
    if "0x10de\n" in vendors or has_driver or Path("/dev/dxg").exists():
        pytest.skip("needs a machine with no NVIDIA GPU and no driver")
    return host


def cause(host):
    (failed,) = (f for f in host.json("doctor", exit_code=4)["findings"] if f["verdict"] == "fail")
    return failed


def test_no_driver_is_not_called_an_old_driver(bare):
    found = cause(bare)
    assert found["id"] == "hardware.none"
    assert "No NVIDIA driver is installed" in found["message"]
    assert bare.json("info")["reason"].startswith(found["message"])
    with pytest.raises(gpuprobe.NoDeviceError, match="No NVIDIA driver is installed") as raised:
        bare.call("device_properties")
    assert raised.value.code == 35


def test_status_without_a_gpu_is_an_answer_but_picking_one_fails(bare):
    document = bare.json("status")
    assert (document["gpus"], "NVIDIA GPU" in document["reason"]) == ([], True)
    assert document["reason"] in bare.json("status", "--pick", "1", exit_code=1)["error"]["message"]


@pytest.mark.skipif(not STUB.exists(), reason=f"needs {STUB}")
def test_the_toolkits_stub_is_named_with_the_entry_that_chose_it(bare, tmp_path):
    folder = tmp_path / "lib"
    folder.mkdir()
    (folder / "libcuda.so.1").symlink_to(STUB)
    stubbed = bare.with_env(LD_LIBRARY_PATH=f"/nonexistent:{folder}")
    found = cause(stubbed)
    assert found["id"] == "library.stub"
    assert str(STUB.resolve()) in found["message"]
    assert found["fix"] == f"Remove '{folder}' from LD_LIBRARY_PATH."
    failure = stubbed.json("info", exit_code=1)["error"]
    assert (failure["code"], found["message"] in failure["message"]) == (34, True)
