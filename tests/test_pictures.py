"""What the pictures of trials and of the frequency response draw."""

import numpy as np
import pytest
from scipy import signal

import gar
from gar.cli.demo.transmission import DENOMINATOR, NUMERATOR, Transmission, indexing_moves


def test_every_trial_of_the_movement_is_drawn_with_its_tolerance():
    measured = []

    class Watched(Transmission):
        def rollout(self, q0, setpoints, dt):
            measured.extend(moved := super().rollout(q0, setpoints, dt))
            return moved

    tasks, learner = indexing_moves(3, seed=0), gar.Learner(Watched(0))
    result = learner.solve(tasks, tol=1e-3)
    for task, trials in enumerate(np.split(np.array(measured), result.trials.cumsum()[:-1])):
        [ax] = gar.plot.plot_trials(result, tasks, learner.library, task=task).axes
        drawn = [line.get_ydata() for line in ax.lines]
        np.testing.assert_array_equal(drawn, (trials - tasks.targets[task])[:, :, 0])
        tolerance, noise = (patch.get_y() for patch in ax.patches)
        assert tolerance == -1e-3
        assert -noise == pytest.approx(1e-4, rel=0.6)
    with pytest.raises(ValueError, match="does not hold this task's best trial"):
        gar.plot.plot_trials(result, tasks, gar.Library())


@pytest.mark.parametrize("smoothing", [1, 41])
def test_the_band_holds_the_true_response_and_widens_where_nothing_was_excited(smoothing):
    white, window = (
        np.random.default_rng(0).normal(size=(5, 100, 1)),
        signal.windows.hann(smoothing),
    )
    sent = signal.lfilter(window / window.sum(), 1, white * (np.arange(100) > 4)[:, None], axis=1)
    moved = Transmission(0).rollout(np.zeros((5, 1)), sent, 0.05)
    gain, _ = gar.plot.plot_response(gar.Library(command="position").add(sent, moved, 0.05)).axes
    hertz, drawn = gain.lines[0].get_data()
    true = 20 * np.log10(np.abs(signal.freqz(NUMERATOR, DENOMINATOR, hertz, fs=20)[1]))
    edge = gain.collections[0].get_paths()[0].vertices
    low, high = (np.array([f(edge[edge[:, 0] == x, 1]) for x in hertz]) for f in (min, max))
    assert np.mean((low <= true) & (true <= high)) > 0.9
    assert np.abs(drawn - true)[hertz < 0.5].max() < 0.05
    assert ((high - low)[hertz > 8].min() > 1) == (smoothing > 1)
