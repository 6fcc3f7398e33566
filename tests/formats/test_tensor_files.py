""".npy and .safetensors files, written and read back by NumPy and by the safetensors package."""

import io
import json
import subprocess

import numpy as np
import pytest
import safetensors.numpy

DTYPES = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
DTYPES += ["float16", "float32", "float64"]


@pytest.fixture
def copy(build, tmp_path):
    """Gives the bytes that npus writes for those that it read, or its message."""

    def run(content, suffix, *rows):
        path = tmp_path / f"naïve name{suffix}"
        path.write_bytes(content)
        process = subprocess.run([build / "tests/copy_tensors", path, *rows], capture_output=True, check=False)
        assert process.returncode in (0, 1), process.stderr
        return process.stderr.decode(errors="replace") if process.returncode else process.stdout

    return run


def sample(dtype, shape=(2, 3, 5)):
    return np.random.default_rng(0).integers(0, 2 if dtype == "bool" else 100, shape).astype(dtype)


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def with_header(header, data=b""):
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode() + data


def assert_same(found, expected):
    assert (found.dtype.name, found.shape) == (expected.dtype.name, expected.shape)
    assert np.array_equal(found, expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_npy_in_every_order_and_version(copy, dtype):
    array = sample(dtype)
    swapped = array.astype(array.dtype.newbyteorder(">"))
    forms = [(array, (1, 0)), (np.asfortranarray(array), (2, 0)), (swapped, (3, 0)), (np.asfortranarray(swapped), None)]
    for stored, version in forms:
        assert_same(np.load(io.BytesIO(copy(npy(stored, version), ".npy"))), array)
        assert_same(np.load(io.BytesIO(copy(npy(stored, version), ".npy", "1"))), array)


def test_rows_in_fortran_order_beyond_one_window(copy):
    array = np.arange(9000 * 500, dtype="float64").reshape(9000, 20, 25)
    assert_same(np.load(io.BytesIO(copy(npy(np.asfortranarray(array)), ".npy", "7"))), array)


def test_rows_from_a_pipe(build):
    array = sample("float32", (5000, 7))
    process = subprocess.run(
        [build / "tests/copy_tensors", "/dev/stdin", "3"], input=npy(array), capture_output=True, check=True
    )
    assert_same(np.load(io.BytesIO(process.stdout)), array)


@pytest.mark.parametrize("shape", [(), (0,), (7,), (3, 0, 2), (1,) * 16])
def test_npy_shapes(copy, shape):
    array = np.asarray(sample("int16", shape))
    assert_same(np.load(io.BytesIO(copy(npy(array), ".npy"))), array)


def test_npy_header_need_not_be_numpys_own(copy):
    content = with_header('{"shape": (2L,), "fortran_order": False, "descr": "<i4"}\n', b"\1\0\0\0\2\0\0\0")
    assert np.load(io.BytesIO(copy(content, ".npy"))).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"1, 2, 3", "not a .npy file"),
        (npy(sample("int32"))[:-1], "cut short"),
        (npy(np.zeros(2, "complex64")), "elements of type '<c8'"),
        (npy(np.array(["a"])), "elements of type"),
        (npy(np.zeros((1,) * 17, "int8")), "more than 16 axes"),
        (b"\x93NUMPY\x04" + npy(sample("int8"))[7:], "version 4"),
        (with_header("{'descr': '<i4', 'fortran_order': False, 'shape': (4294967296, 4294967296)}"), "too large"),
        (with_header("{'descr': '<i4', 'fortran_order': False, 'shape': (-1,)}"), "malformed"),
        (with_header("{'descr': '<i4', 'shape': (1,)}", bytes(4)), "malformed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_npy_refusals(copy, content, words):
    assert words in copy(content, ".npy")
    assert words in copy(content, ".npy", "1")


def test_safetensors_round_trip(copy, tmp_path):
    tensors = {f"{dtype}/größe": sample(dtype, (3, 1)) for dtype in DTYPES}
    tensors |= {"scalar": np.array(2.5, "float32"), "empty": np.zeros((0, 4), "int8")}
    path = tmp_path / "copy.safetensors"
    path.write_bytes(copy(safetensors.numpy.save(tensors, {"note": 'a "quoted" word'}), ".safetensors"))
    with safetensors.safe_open(path, "np") as file:
        assert file.metadata() == {"note": 'a "quoted" word'}
        assert sorted(file.keys()) == sorted(tensors)
        for name, tensor in tensors.items():
            assert_same(file.get_tensor(name), tensor)


def safetensors_file(data=bytes(8), **changes):
    header = json.dumps({"w": {"dtype": "I32", "shape": [2], "data_offsets": [0, 8]} | changes}).encode()
    return len(header).to_bytes(8, "little") + header + data


def test_safetensors_data_need_not_be_aligned(copy):
    content = safetensors_file(b"\7\0\0\0\x09\0\0\0")
    assert len(content) % 4 != 0
    assert safetensors.numpy.load(copy(content, ".safetensors"))["w"].tolist() == [7, 9]


@pytest.mark.parametrize(
    "changes",
    [{"dtype": "I128"}, {"shape": [3]}, {"shape": [-2]}, {"shape": "2"}, {"data_offsets": [8, 16]}, {"data": bytes(7)}],
    ids=str,
)
def test_safetensors_refusals_name_the_tensor(copy, changes):
    assert 'tensor "w"' in copy(safetensors_file(**changes), ".safetensors")


@pytest.mark.parametrize(
    ("extents", "size", "words"),
    [
        ([(2, 4), (2, 2), (0, 2)], 4, None),
        ([], 0, None),
        ([(0, 2), (0, 2)], 2, "overlaps another"),
        ([(0, 2), (1, 1)], 2, "overlaps another"),
        ([(0, 2), (3, 4)], 4, "follows a gap"),
        ([(0, 2)], 3, "goes on after its last tensor"),
    ],
    ids=str,
)
def test_safetensors_data_is_covered_once_as_the_package_demands(copy, extents, size, words):
    entries = {f"{i}": {"dtype": "U8", "shape": [b - a], "data_offsets": [a, b]} for i, (a, b) in enumerate(extents)}
    header = json.dumps(entries).encode()
    content = len(header).to_bytes(8, "little") + header + bytes(size)
    if words:
        assert words in copy(content, ".safetensors")
        with pytest.raises(safetensors.SafetensorError):
            safetensors.numpy.load(content)
    else:
        assert safetensors.numpy.load(copy(content, ".safetensors")).keys() == safetensors.numpy.load(content).keys()


@pytest.mark.parametrize(
    ("content", "suffix"), [(npy(sample("int8", (3,))), ".npy"), (safetensors_file(), ".safetensors")]
)
def test_a_file_that_is_cut_short_is_refused(copy, content, suffix):
    for length in range(0, len(content), 5):
        assert isinstance(copy(content[:length], suffix), str)
