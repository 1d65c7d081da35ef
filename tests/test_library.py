import os
import resource
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same_library, run_python
from hypothesis import given, settings
from hypothesis import strategies as st

import gar

FIXTURES = Path(__file__).parent / "fixtures"


def add_constant(library, value, steps=4, dt=0.1):
    library.add(np.full((steps, 1), float(value)), np.zeros((steps + 1, 1)), dt)


def test_the_least_active_is_evicted_and_a_newcomer_has_credit():
    library = gar.Library(3)
    for value in 1, 2, 3:
        add_constant(library, value)
    library.activation[:] = 5, 1, 9
    add_constant(library, 4)
    assert library.torques[:, 0, 0].tolist() == [1, 3, 4]
    add_constant(library, 5)
    assert library.torques[:, 0, 0].tolist() == [3, 4, 5]


@pytest.mark.parametrize(("steps", "dt"), [(50, 0.02), (30, 0.01), (170, 0.02)])
def test_retimed_sequences_make_the_same_movement_on_a_free_mass(steps, dt):
    plant, force = gar.LinearPlant([1.0]), np.sin(np.linspace(0, 6, 50))[:, None]
    q = plant.rollout([0.0], force, 0.01)
    retimed = gar.Library().add(force, q, 0.01).sequences(steps, dt)[0]
    assert plant.rollout([0.0], retimed, dt)[-1] == pytest.approx(q[-1], rel=0.005)


def test_files_round_trip_at_the_exact_path(library, tmp_path):
    mixed = gar.Library(joint_names=["é"], gravity="on")
    add_constant(mixed, 1)
    add_constant(mixed, 2, steps=9, dt=0.3)
    for original in library, mixed, gar.Library():
        original.save(tmp_path / "plain")
        assert_same_library(gar.Library.load(tmp_path / "plain"), original)
    assert os.listdir(tmp_path) == ["plain"]


def test_foreign_truncated_newer_and_pickled_files_are_named(library, tmp_path):
    path = tmp_path / "library.npz"
    library.save(path)
    whole, arrays = path.read_bytes(), dict(np.load(path))
    for write, message in [
        (lambda: path.write_bytes(whole[:5000]), "truncated"),
        (lambda: path.write_text("time,q\n"), "not an .npz"),
        (lambda: np.savez(path, x=1), "not a gar library"),
        (lambda: np.savez(path, **arrays | {"format_version": 4}), "version 4.*upgrade"),
        (lambda: np.savez(path, **arrays | {"gravity": np.array([{}])}), "pickle"),
        (lambda: np.savez(path, **arrays | {"activation": np.zeros(3)}), "activation has shape"),
    ]:
        write()
        with pytest.raises(ValueError, match=message):
            gar.Library.load(path)


def test_a_header_that_claims_terabytes_is_refused_before_allocating(tmp_path):
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive, archive.open("x.npy", "w") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(ValueError, match="does not fit"):
        gar.Library.load(tmp_path / "huge.npz")


@settings(max_examples=100)
@given(place=st.floats(0, 1, exclude_max=True), flip=st.integers(1, 255))
def test_a_damaged_byte_is_noticed_or_harmless(tmp_path_factory, place, flip):
    original = FIXTURES / "library-format-1.npz"
    content, path = bytearray(original.read_bytes()), tmp_path_factory.mktemp("x") / "damaged.npz"
    content[int(place * len(content))] ^= flip
    path.write_bytes(content)
    try:
        loaded = gar.Library.load(path)
    except ValueError:
        return
    assert_same_library(loaded, gar.Library.load(original))


KILLER = """
import os, random, signal, sys, time, gar
old = gar.Library.load(sys.argv[1])
new = old.copy()
new.tasks_seen += 1
random.seed(0)
for _ in range(100):
    saved, signal_end = os.pipe()
    child = os.fork()
    while not child:
        for library in new, old:
            library.save(sys.argv[1])
            os.write(signal_end, b".")
    for _ in range(random.randrange(3)):  # however slow the machine, some saves finish
        os.read(saved, 1)
    time.sleep(random.uniform(0, 0.002))
    os.kill(child, signal.SIGKILL)
    os.wait()
    os.close(saved), os.close(signal_end)
    found = gar.Library.load(sys.argv[1])
    assert (found.torques == old.torques).all()
    print(found.tasks_seen)
"""


def test_a_killed_save_leaves_the_old_or_the_new_library(library, tmp_path):
    library.save(tmp_path / "library.npz")
    assert set(run_python(KILLER, tmp_path / "library.npz").split()) == {"3000", "3001"}


def test_a_full_disk_is_named_and_keeps_the_old_file(library, tmp_path):
    path = tmp_path / "library.npz"
    gar.Library(7).save(path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"too large.*library\.npz"):
            library.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert gar.Library.load(path).capacity == 7
    assert os.listdir(tmp_path) == ["library.npz"]
