import numpy as np
import pytest
from peers.two_link import make_inputs

import gar


def test_a_linear_plant_follows_the_closed_form():
    plant = gar.LinearPlant(mass=[2.0], stiffness=8.0)
    t = 0.1 * np.arange(31)
    q = plant.rollout([0.3], np.full((30, 1), 4.0), 0.1, v0=[1.0])
    np.testing.assert_allclose(q[:, 0], 0.5 - 0.2 * np.cos(2 * t) + 0.5 * np.sin(2 * t), atol=1e-12)


@pytest.mark.parametrize("first_row", [0, 1])
def test_a_function_may_return_the_start_or_not(arm, first_row):
    plant = gar.FunctionPlant(lambda q0, u, dt: arm.rollout(q0, u, dt)[first_row:])
    q0, torques = make_inputs(3)
    np.testing.assert_array_equal(
        plant.rollout(q0, torques, 0.007), arm.rollout(q0, torques, 0.007)
    )
    with pytest.raises(TypeError, match="v0="):
        plant.rollout(q0, torques, 0.007, v0=q0)


def test_a_function_of_the_wrong_shape_is_named():
    with pytest.raises(ValueError, match=r"\(101, 2\).*got \(2,\)"):
        gar.FunctionPlant(lambda q0, u, dt: q0).rollout(*make_inputs(1), 0.007)
