import subprocess
import sys

import numpy as np
from peers.robot import ARMS, urdf_path

import gar


def rmse(q, targets):
    return np.sqrt(np.mean((q - targets)[..., 1:, :] ** 2, axis=(-2, -1)))


def load_arm(name, **options):
    file, tip = ARMS[name]
    return gar.Robot.from_urdf(urdf_path(file), tip, **options)


def run_python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_same_library(first, second):
    ours, theirs = first.to_arrays(), second.to_arrays()
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_array_equal(ours[name], theirs[name], name)


class BlackBox:
    """A plant that shows only `rollout`, keeps what it was sent, and may measure with noise."""

    def __init__(self, plant, noise=0.0, **stated):
        self._plant, self._noise = plant, noise
        vars(self).update(stated)
        self._rng = np.random.default_rng(0)
        self.sent = []

    @property
    def trials(self):
        return sum(map(len, self.sent))

    def rollout(self, q0, torques, dt):
        self.sent.append(torques.copy())
        q = self._plant.rollout(q0, torques, dt)
        return q + self._noise * self._rng.normal(size=q.shape)
