"""Large constants stay bytes, in a model's file of data and in a build, and changed bytes are never taken for them."""

import re

import numpy as np
import pytest
from pass_checks import read

import hlocc
from hlocc.driver.outputs import text_with_data
from hlocc.frontend.read import data_files
from hlocc.ir.hlo.types import S4
from hlocc.passes.schedule.tile import allocation
from hlocc.runtime.builds.constants import replaced_in

ENTRY = """x = f32[1024] parameter(0); w = s4[1024,2048] constant({...}); wide = f32[1024,2048] convert(w)
  y = f32[2048] dot(x, wide), lhs_contracting_dims={0}, rhs_contracting_dims={0}"""
X = np.arange(1024, dtype=np.float32) % 7
WEIGHTS = np.random.default_rng(0).integers(-8, 8, (2, 1024, 2048), np.int8)


@pytest.fixture
def model(tmp_path):
    path = tmp_path / 'my "net".hlo'
    path.write_bytes(text_with_data(path, replaced_in(read(ENTRY), {"w": WEIGHTS[0].astype(S4.dtype)})))
    return path


def result(executable):
    with executable.open("reference") as device:
        return device.run(X)[0]


def test_a_build_holds_the_weights_once(model, tmp_path):
    assert [file.stat().st_size for file in data_files(model)] == [WEIGHTS[0].size // 2]
    hlocc.compile(model).save(build := tmp_path / "build", emit=[])
    assert sum(file.stat().st_size for file in build.iterdir()) < 1.1 * WEIGHTS[0].size // 2
    np.testing.assert_array_equal(result(hlocc.load(build)), X @ WEIGHTS[0])
    np.testing.assert_array_equal(result(hlocc.compile(build / "before_opt.hlo")), X @ WEIGHTS[0])

    hlocc.load(build).with_constants({"w": WEIGHTS[1]}).save(build)
    np.testing.assert_array_equal(hlocc.load(build).constants["w"].astype(np.int8), WEIGHTS[1])
    np.testing.assert_array_equal(result(hlocc.load(build)), X @ WEIGHTS[1])

    with (build / "constants.bin").open("r+b") as constants:
        constants.write(bytes(64))
    with pytest.raises(
        hlocc.Error, match=r"before_opt\.hlo:\d+: w has its data in 'constants\.bin', which was changed"
    ):
        result(hlocc.load(build))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("offset=0", "offset=1", "cut short"),
        ("offset=0", f"offset={10**18 - 1}", "cut short|cannot be read"),
        (" packed", "", "cannot be stored in that way"),
        (" packed", " packed order=2x999999999,524288x1", "cannot be stored in that way"),
        (" packed", " packed order=1024x1,1024x1024", "was changed"),
        ('@"', '@"../', "outside the model's folder"),
        ('@"', '@"other', "not a file in the model's folder"),
        ('@"', '@"\\u0000', "cannot be read"),
    ],
)
def test_a_wrong_place_is_refused(model, old, new, cause):
    model.write_text(model.read_text().replace(old, new))
    with pytest.raises(hlocc.Error, match=re.compile(cause)):
        hlocc.compile(model)


def test_text_has_no_folder_to_look_in(model):
    with pytest.raises(hlocc.Error, match="give the model as a path"):
        hlocc.compile(model.read_text())


def test_constants_that_outgrow_an_entry_take_several(monkeypatch):
    monkeypatch.setattr(allocation, "_LARGEST_WINDOW", 100)
    first, second = (f"s32[16] constant({{{', '.join(map(str, range(start, start + 16)))}}})" for start in (0, 100))
    executable = hlocc.compile(f"x = s32[16] parameter(0) a = {first} b = {second} y = add(s32[16] multiply(x, a), b)")
    assert [entry.offset for entry in executable.manifest.image.entries if entry.name == "constants"] == [0, 4096]
    with executable.with_constants({"b": -executable.constants["b"]}).open("hls") as device:
        assert device.run(np.ones(16))[0].tolist() == [-100] * 16


def test_a_tied_embedding_is_stored_once(tmp_path):
    entry = """n = s32[] parameter(0); zero = s32[] constant(0); w = s8[2048,1,1024] constant({...})
      row = s8[1,1,1024] dynamic-slice(w, n, zero, zero), dynamic_slice_sizes={1,1,1024}
      wide = f32[1,1,1024] convert(row)
      x = f32[1024] reshape(wide); flat = s8[2048,1024] reshape(w); all = f32[2048,1024] convert(flat)
      y = f32[2048] dot(all, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}"""
    table, path = WEIGHTS[0].reshape(2048, 1024), tmp_path / "tied.hlo"
    path.write_bytes(text_with_data(path, replaced_in(read(entry), {"w": table[:, None]})))
    executable = hlocc.compile(path)
    assert len(executable.manifest.image.constants) < 1.01 * table.size
    with executable.open("hls") as device:
        np.testing.assert_array_equal(device.run(np.int32(77))[0], table.astype(np.float32) @ table[77])
