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
    return gar.Learner(plant).solve(gar.random_tasks(plant, 20, seed=0))


if __name__ == "__main__":
    result = learn_and_solve()
    print(f"{result}, {result.trials.sum()} trials in all")

    figure = Figure(figsize=(5.5, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.bar(range(1, len(result) + 1), result.trials)
    axes.set(xlabel="movement", ylabel="trials to 0.01 rad, with any probes")
    axes.locator_params(integer=True)
    figure.savefig("mujoco-arm.png")
