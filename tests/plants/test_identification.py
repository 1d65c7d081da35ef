import numpy as np
import pinocchio
import pytest
from arms import random_tree
from identification import logged, pendulum_errors, torque_errors, worn_ur10

import gar


def assert_possible(robot):
    moments = np.linalg.eigvalsh(robot.inertias)
    assert (robot.masses > 0).all()
    assert (moments[:, 0] + moments[:, 1] > moments[:, 2]).all()
    assert min(robot.armature.min(), robot.damping.min(), robot.friction.min(), robot.payload) >= 0


@pytest.fixture(scope="module")
def ur10():
    stated, real = worn_ur10(0)
    return stated, real, gar.identify(stated, *logged(real, 0))


def test_a_noisy_log_gives_the_torques_of_a_new_movement(ur10):
    stated, real, found = ur10
    assert torque_errors(found, real, 100).max() < 0.05 < torque_errors(stated, real, 100).min()
    assert_possible(found)
    report = found.identification
    assert (report.error < 0.3 * report.error_before).all()
    assert report.determined > 0.8 * report.determinable


def test_the_result_survives_a_urdf_file(ur10, tmp_path):
    found, (q, v, a) = ur10[2], np.random.default_rng(0).normal(size=(3, 6))
    found.to_urdf(path := tmp_path / "found.urdf")
    again = gar.Robot.from_urdf(path)
    np.testing.assert_allclose(again.inverse_dynamics(q, v, a), found.inverse_dynamics(q, v, a))
    np.testing.assert_allclose(again.pose(q), found.pose(q), atol=1e-12)
    model = pinocchio.buildModelFromUrdf(str(path))
    rigid = found.replace(armature=0, damping=0, friction=0).inverse_dynamics(q, v, a)
    np.testing.assert_allclose(pinocchio.rnea(model, model.createData(), q, v, a), rigid)


def test_what_the_log_does_not_show_is_named_and_stays_as_it_was():
    stated = random_tree(
        np.random.default_rng(0), "rprr", [-1, 0, -1, 2], gravity="none", damping=0.3, friction=0.2
    )
    real = stated.replace(masses=stated.masses * 1.4, damping=0.8, friction=0.5)
    logs = [logged(real, seed, 5, moving=[1, 1, 0, 0]) for seed in (1, 2)]
    found = gar.identify(stated, *list(zip(*logs, strict=True))[:2], logs[0][2])
    np.testing.assert_allclose(found.damping, [0.8, 0.8, 0.3, 0.3], rtol=0.15)
    np.testing.assert_allclose(found.friction, [0.5, 0.5, 0.2, 0.2], rtol=0.15)
    np.testing.assert_allclose(found.masses[2:], stated.masses[2:], rtol=0.02)
    missed = set(found.identification.undetermined)
    assert missed >= {"friction of j2", "damping of j3", "mass of l3"}
    assert not missed & {"friction of j0", "mass of l1"}


def test_real_logs_are_fitted_as_well_as_by_their_own_parameters(data):
    ours, theirs, found = pendulum_errors(data / "double_pendulum")
    assert ((ours**2).mean(axis=0) < (theirs**2).mean(axis=0)).all()
    assert_possible(found)


@pytest.mark.parametrize(
    ("commands", "positions", "message"),
    [
        (np.ones((200, 5)), np.ones((201, 6)), r"shape \(T, 6\)"),
        (np.ones((20, 6)), np.ones((21, 6)), "needs 100"),
        (np.ones((200, 6)), np.ones((201, 6)), "no joint moves"),
        (np.ones((200, 6)), np.full((201, 6), np.nan), "positions must be finite"),
        (np.ones((200, 6)), np.random.default_rng(0).normal(size=(201, 6)), "noise"),
        (np.ones((3, 200, 6)), np.ones((2, 201, 6)), "2 logs"),
    ],
)
def test_bad_logs_name_their_fault(ur10, commands, positions, message):
    with pytest.raises(ValueError, match=message):
        gar.identify(ur10[0], commands, positions, 0.01)
