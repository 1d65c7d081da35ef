import numpy as np
from identification import logged, torque_errors, worn_ur10
from peers.robot import urdf_path

import gar


def test_a_log_becomes_a_urdf_file(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stated, real = worn_ur10(1)
    torques, q, dt = logged(real, 1, seconds=10)
    header = ["time", *(f"{x}_{j}" for x in ("pos", "tau") for j in stated.joint_names[::-1])]
    rows = np.column_stack([dt * np.arange(len(torques)), q[:-1, ::-1], torques[:, ::-1]])
    np.savetxt("run.csv", rows, "%.6f", ",", header=",".join(header), comments="")
    command = f"identify --urdf {urdf_path('ur10_robot.urdf')} --tip tool0 --log run.csv"
    record = run(f"{command} -o found.urdf")
    assert max(record["error"]) < 0.05 < min(record["error_before"])
    assert torque_errors(gar.Robot.from_urdf("found.urdf"), real, 2).max() < 0.05
    assert "needs torques" in run(f"{command} --command position", 2)["error"]
    assert "--log" in run("identify --urdf found.urdf", 2)["error"]
