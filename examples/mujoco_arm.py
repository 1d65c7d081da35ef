"""
Learning a MuJoCo arm
=====================

Learn a MuJoCo arm from nothing. gar is told of neither its friction nor its armature."""

import mujoco
from matplotlib.figure import Figure

import gar

ARM = """
<mujoco>
  <option timestep="0.0035"/>
  <default>
    <joint axis="0 0 1" damping="0.1" frictionloss="0.2" armature="0.02"/>
    <geom type="capsule" size="0.03" contype="0"/>
  </default>
  <worldbody>
    <body>
      <joint name="shoulder" range="-45 135"/> <geom fromto="0 0 0 0.3 0 0"/>
      <body pos="0.3 0 0">
        <joint name="elbow" range="0 180"/> <geom fromto="0 0 0 0.33 0 0"/>
      </body>
    </body>
  </worldbody>
</mujoco>
"""


def learn_and_solve():
    plant = gar.MujocoPlant(mujoco.MjModel.from_xml_string(ARM), torque_limit=20.0)
    learner = gar.Learner(plant).fit(gar.random_tasks(plant, 60, seed=0))
    result = gar.solve(plant, gar.random_tasks(plant, 100, seed=1), learner.library, max_trials=10)
    return learner.history.trials.sum(), result


if __name__ == "__main__":
    trials, result = learn_and_solve()
    print(f"Learned in {trials} trials. On new movements: {result}")

    figure = Figure(figsize=(5.5, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.semilogy(
        range(1, result.errors.shape[1] + 1), result.errors.T, "o-", color="C0", alpha=0.2
    )
    axes.set(xlabel="trial", ylabel="RMSE (rad)", title="Each new movement")
    axes.locator_params("x", integer=True)
    figure.savefig("mujoco-arm.png")
