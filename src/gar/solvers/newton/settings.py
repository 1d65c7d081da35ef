"""The default method's constants. Lengths are shares of the movement's size, or of the tolerance.

`bench/ablations.py` shows what each mechanism earns.
"""

# Mixing of trials
MEMORY = 8  # trials of a task that are mixed
WINDOWS = 16  # in which a movement's samples are averaged
MIXING_RIDGE = 0.004  # of a trial's squared error: keeps the weights from extrapolating far
CURVATURE, DOUBTFUL_CURVATURE = 10.0, 150.0  # how fast distant trials lose weight
MODEL_PRECISION = 25.0  # where every trial has strayed, the model outweighs them
LINEAR_RANGE = 0.03  # an error beyond which only the start of a trial is good evidence
# The response to a steady push at the end, over that in the middle. A free mass gives 4.
FALLING_GROWTH = 2.5  # beyond which trials are mixed causally
UNSTABLE_GROWTH = 12.0  # and beyond which an unsolved task is put down to it
FRICTION_AT_GOAL = 0.5  # the share of friction taken from the goal: a trial's own would chatter
SETTLED_SHARING = 0.1  # an error below which spare commands change as little as they can

# Each task's correction of the model
CORRECTION_PRIORS = 96.0, 192.0, 0.2, 0.2, 700.0, 4800.0  # in the order of _core/steps.pyx
FORGETTING = 0.4  # the weight that earlier trials keep at each new one
TRUSTED_GAP = 0.04  # from the goal, within which a doubtful model still holds
USUAL_RESIDUAL = 10.0  # times the model's own error: less is no sign of a changed plant
FRICTION_CORNER = 0.02  # of the typical speed

# Steps from the trials alone. These are shares of the best cost so far, that a trial leaves.
GOOD_GAIN = 0.36  # what a sound step achieves
STUCK_GAIN = 0.5  # more suggests that the model's steps have stopped working
ECHO_PROMISE = 0.7  # of the error, that such a step must expect to leave at most

# Step length
SHORTER, LONGER, SHORTEST = 0.6, 1.3, 0.2  # after a worse trial, after a better one, and at least
CLEARLY_WORSE = 1.05  # times the best cost: a step that changed nothing was not too long
AFTER_ABORT = 0.5
AS_EXPECTED, ROUGHLY_AS_EXPECTED = 0.25, 1.5  # a surprise, over the travel that was expected
REACH_GROWTH = 5.0, 2.5, 1.25  # after a trial that went as expected, roughly so, or not at all
AMPLITUDE_GROWTH = 6.0, 2.0  # of the commands, over those seen to work, with and without that
YOUNG_LIBRARY = 8  # primitives: with fewer, the model says little about a new movement
WELL_FOUNDED = 24  # movements, after which a model is refitted only between tasks
YOUNG_GROWTH = 4.0  # of the first commands then, over the largest in the library

# Dead zones
IDLE_SHARE = 0.15  # of the wanted travel: a trial with less has not moved the plant
CLEAR_MISS = 3.0  # tolerances, that such a trial must leave
PUSH_GROWTH, MOST_PUSHES = 1.5, 4  # of what went unanswered, and how often, before giving up

# Trials of a plant with no controller of its own
FIRST_STEPS = 10  # too few for an arm to fall far
FIRST_HELD_STEPS = 5  # where it is sure to fall
LONGEST_LEAP = 4.0  # of a trial's length, over the part that has gone as planned
SURPRISED_LEAP = 1.5  # the same, once a trial has shown the library to be wrong
# A trial that kept close earns this power of its leap, whatever the model's doubt: in general, and
# where probes found a one-sided hold, about which such plants settle by themselves.
EARNED_LEAP = 0.35, 0.8
LEAP_STRAY = 0.5  # of the stray limit, that the last miss may grow to in such a trial
FIRST_SHARE = 0.03  # of a command's range, or
FIRST_UNBOUNDED = 1e-6  # where it has none: the one guess of a size, and wrong on the safe side
PROBE_TRAVEL = 0.08  # of the stray limit, that a probe aims to move each joint
DRIFT_ALLOWED = 0.2  # of the stray limit, that a probe or a doubt may move it
ROWS_PER_COMMAND = 12  # samples of probes, before the model is used
MOST_PROBES = 12
EXPLAINED_PROBES = 0.7  # the share of the probes' movements that a fit must explain, to be used
FIRST_HOLD, HOLD_GROWTH = 0.1, 2.5  # of a one-sided command's range: the first push, and its growth
CLEAR_FALL = 15.0  # deviations of the noise
CLEAR_HOLD = 0.08  # of the free fall, that a push must prevent to show its strength
NEAR_HOLD = 0.2  # and that may be left, for the last and longer probe to follow
HELD_WAVES = 0.1  # of the hold, in that probe
SETBACKS = 2  # short trials in a row that fall no later, before probing goes on
DOUBTS = 2.0  # deviations of the model's uncertainty that a trial must allow for

# First movements of arms of many joints, with no controller
FIRST_CREEP_STEPS = 15
CREEPING_LIBRARY, CREEP_EXPERIENCE = 8, 0.3  # primitives that end it, and the pace that each adds
UNSOUND_ERROR = 0.15  # of a model, above which an arm of any size creeps
CREEP_STRIDES = 0.03, 0.2  # of the movement's steps, after a large miss and after a tiny one
CREEP_MISSES = 0.005, 0.12  # of the stray limit: a tiny miss and a large one
VISCOUS = 0.65  # the correlation of commands and speeds in probes: a free arm gives under 0.45
VISCOUS_PACE = 2.5  # times those strides
CREEP_GROWTH = 2.0  # of each command, over the largest so far

# Planning within limits
NODES = 50  # at which a movement is planned; the rest is interpolated
SPARSE_NODES = 25  # and at least one for each primitive, at which a combination is chosen
REPLANS, REPLANNED_MOVE = 3, 0.05  # linearisations, while a plan moves the goal by this much
FURTHEST_PLAN = 1.0  # from the target
FEEDBACK_ROOM = 0.03  # of a limit, that is left for the joint controller
TARGET_SMOOTHING = 0.3  # tolerances that a rough target may be smoothed by
STALLED_GAIN, SETTLED_GAIN = 0.05, 0.001  # of the cost: less is no gain, at a limit or with effort
EXPLAINED_COST = 0.7  # the share of the cost that a plan must foresee, for a limit to be blamed
