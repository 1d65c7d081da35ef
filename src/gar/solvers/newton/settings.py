"""The default method's constants. Lengths are shares of the movement's size, or of the tolerance.

`bench/ablations.py` shows what each mechanism earns.
"""

# Mixing of trials
memory = 8  # trials of a task that are mixed
windows = 16  # in which a movement's samples are averaged
mixing_ridge = 0.01  # of a trial's squared error: keeps the weights from extrapolating far
curvature, doubtful_curvature = 10.0, 150.0  # how fast distant trials lose weight
model_precision = 25.0  # where every trial has strayed, the model outweighs them
linear_range = 0.03  # an error beyond which only the start of a trial is good evidence
unstable_growth = 12.0  # last error over middle error; a free mass gives 4 to 8

# Each task's correction of the model
correction_priors = 12.0, 3.0, 0.2, 1.0, 700.0, 600.0  # in the order of _core/steps.pyx
forgetting = 0.4  # the weight that earlier trials keep at each new one
trusted_gap = 0.07  # from the goal, within which a doubtful model still holds
usual_residual = 4.0  # times the model's own error: less is no sign of a changed plant
friction_corner = 0.02  # of the typical speed

young_library = 8
young_growth = 4.0
frozen = 0.5
echoes = 1
stuck = 0.5
echo_promise = 0.7
# Step length
shorter, longer, shortest = 0.6, 1.3, 0.2  # after a worse trial, after a better one, and at least
after_abort = 0.5
as_expected, roughly_as_expected = 0.25, 1.5  # a surprise, over the travel that was expected
reach_growth = 5.0, 2.5, 1.25  # after a trial that went as expected, roughly so, or not at all
amplitude_growth = 6.0, 2.0  # of the commands, over those seen to work, with and without that

# Trials of a plant with no controller of its own
first_steps = 10  # too few for an arm to fall far
first_share = 0.03  # of a command's range, or
first_unbounded = 1e-6  # where it has none: the one guess of a size, and wrong on the safe side
probe_travel = 0.08  # of the stray limit, that a probe aims to move each joint
drift_allowed = 0.2  # of the stray limit, that a probe or a doubt may move it
rows_per_command = 12  # samples of probes, before the model is used
most_probes = 12
setbacks = 2  # short trials in a row that fall no later, before probing goes on
doubts = 1.0  # deviations of the model's uncertainty that a trial must allow for

# Planning within limits
nodes = 50  # at which a movement is planned; the rest is interpolated
replans = 3  # linearisations, where the plan leaves the target far behind
feedback_room = 0.03  # of a limit, that is left for the joint controller
target_smoothing = 0.3  # tolerances that a rough target may be smoothed by
