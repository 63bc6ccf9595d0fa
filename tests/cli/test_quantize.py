"""`hlocc quantize`, from files to a file."""

import json
from pathlib import Path

import numpy as np
import pytest

MODEL = """
ENTRY main {
  x = f32[1,8] parameter(0)
  w = f32[8,3] parameter(1)
  ROOT y = f32[1,3] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
}"""


@pytest.fixture
def hlocc(hlocc):
    random = np.random.default_rng(0)
    x, w = random.normal(size=(40, 8)), random.normal(size=(8, 3))
    Path("net.hlo").write_text(MODEL)
    np.savez("samples.npz", x=x, w=w, labels=np.eye(3)[(x @ w).argmax(1)])
    np.savez("weights.npz", w=w)
    return hlocc


def test_the_result_takes_only_the_inputs(hlocc):
    report = json.loads(hlocc("quantize net.hlo -i samples.npz -o int8.hlo --json").stdout)
    assert (report["calibrated_on"], report["measured_on"], list(report["layer_errors"])) == (30, 10, ["y"])
    assert report["outputs"][0]["float_accuracy"] == 1 and 0 < report["outputs"][0]["error"] < 0.1
    inputs = json.loads(hlocc("verify int8.hlo --on reference --json").stdout)["inputs"]
    assert [(x["shape"], x["type"]) for x in inputs] == [([1, 8], "f32")]


def test_weights_alone_as_a_proto(hlocc):
    assert "error of their weights" in hlocc("quantize net.hlo -i weights.npz --weights-only --bits 4 -o w4.pb").stdout
    assert "= s4[3,8]" in hlocc("dump w4.pb").stdout


def test_the_name_of_another_format_is_refused(hlocc):
    assert "name it int8.hlo" in hlocc("quantize net.hlo -i samples.npz -o int8.onnx", 2).stderr
    assert "written as HLO" in hlocc("quantize net.hlo -i samples.npz -o net.hlo.bin", 2).stderr


def test_no_file_of_the_users_is_replaced(hlocc):
    assert "which is an input" in hlocc("quantize net.hlo -i samples.npz -o net.hlo", 2).stderr
    assert "hlocc did not write" in hlocc("quantize net.hlo -i samples.npz -o add.hlo", 3).stderr
    assert Path("net.hlo").read_text() == MODEL


@pytest.mark.parametrize("flags", ["", "-i samples.npz --bits 4", "-i samples.npz --group 4"])
def test_flags_that_need_weights_only(hlocc, flags):
    assert "--weights-only" in hlocc(f"quantize net.hlo -o out.hlo {flags}", 2).stderr
