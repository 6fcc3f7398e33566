"""Inputs and samples in .npz files, as NumPy saves them."""

import numpy as np
import pytest

MODEL = '@R.function\ndef main(a: R.Tensor((1, 3), "float32"), b: R.Tensor((1, 3), "float32")):\n    return a - b\n'
A, B = np.random.default_rng(0).normal(size=(2, 40, 3)).astype("float32")


def difference(npus, *inputs):
    npus("run", npus.write("model.npus", MODEL), *(f"-i{path}" for path in inputs), "-o", "y.npy")
    return np.load(npus.folder / "y.npy").reshape(-1, 3)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_arrays_are_taken_by_position_or_by_name(npus, save):
    save(npus.folder / "both.npz", A, np.asfortranarray(B))
    save(npus.folder / "named.npz", b=B, labels=np.array([{}], object), a=A)
    save(npus.folder / "one.npz", images=A)
    for inputs in (["both.npz"], ["named.npz:a", "named.npz:b"], ["one.npz", "both.npz:arr_1"]):
        np.testing.assert_array_equal(difference(npus, *inputs), A - B)


def test_the_quantiser_reads_them_as_it_reads_npy_files(npus):
    np.savez_compressed(npus.folder / "both.npz", A, B)
    np.save(npus.folder / "a.npy", A)
    np.save(npus.folder / "b.npy", B)
    model = npus.write("model.npus", MODEL)
    npus("quantize", model, "-i", "both.npz", "-o", "first.npus")
    npus("quantize", model, "-i", "a.npy", "-i", "b.npy", "-o", "second.npus")
    npus("diff", "first.npus", "second.npus")


def test_what_is_unclear_or_damaged_is_refused(npus):
    np.savez(npus.folder / "named.npz", b=B, a=A, labels=np.array([{}], object))
    np.savez(npus.folder / "empty.npz")
    whole = (npus.folder / "named.npz").read_bytes()
    (npus.folder / "cut.npz").write_bytes(whole[:-50])
    (npus.folder / "changed.npz").write_bytes(whole.replace(A[5].tobytes(), B[5].tobytes()))
    for path, words in [
        ("named.npz", "has 3 arrays: `b`, `a`, `labels`"),
        ("named.npz:label", "did you mean `labels`"),
        ("named.npz:labels", "elements of type '|O'"),
        ("empty.npz", "has 0 arrays"),
        ("missing.npz:a", "No such file"),
        ("cut.npz", "cut short"),
        ("changed.npz:a", "CRC error"),
    ]:
        assert words in npus("run", npus.write("model.npus", MODEL), "-i", path, status=1).stderr
