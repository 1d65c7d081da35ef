"""The constants of the fit. None has a unit: times are in the model's own resolution."""

# Samples
ROWS_EACH = 50  # from one record: more would only repeat their neighbours
FEWEST_ROWS_EACH, MOST_ROWS_EACH = 16, 200
WIDEST_ROW = 3  # resolutions, while there are rows to spare
MOST_ROWS = 5000  # in all, which bounds the time of a fit
PIECE = 128  # resolutions in each piece of a long recording
MOST_PIECES = 312
MIXED_PIECES = 128  # with spare commands, whose lag and release need finer rows to tell apart
NOISE_SHARE = 0.1  # of the accelerations that smoothing may leave as noise
RESOLUTIONS_IN_A_MOVEMENT = 25  # in the time over which its velocity changes
END_MARGIN = 4  # resolutions left out at the end of a record, whose future is unknown
NOISIER = 10.0  # than the others, and moving no more than this many times that: an idle record
LEAST_SCALE = 0.3  # of the liveliest joint's: a joint that kept still is expected to move later

# Variables
DIRECTION_CORNERS = 0.03, 0.15  # of the typical speed
HYSTERESIS_TRAVELS = 0.003, 0.03, 0.2  # of the range: backlash and stiction, seals, materials
MEMORIES = 10, 40  # slow lags, such as creep and heat
NARROW_WINDOWS = -2, -1, 1, 2, 3, 4, 5  # for resonances; later ones for what the delay misses
WIDE_WINDOWS, WIDE = (-10, -6, -2, 2, 6, 10), 4  # for zeros, which reach far back and ahead

# Regression
SAMPLES_PER_ERROR = 6  # residuals are smooth, so this many resolutions count as one sample
CLOSED_LOOP_SAMPLES = 16  # and this many under feedback, which hides an error for longer
RETRY_OVERLAP = 0.3  # k trials of one movement count as k ** (1 - this)
EVIDENCE_UPDATES, AMPLE_SAMPLES = 3, 1500  # of the priors; with more samples one update will do
EXPLAINED = 1e-3  # relative error at which the sampling of the movement dominates
TERMS_PER_JOINT = 60  # the most products that are grown; a seven-joint arm needs them all
GROWN_GAIN = 0.5  # the share of the series' error that grown terms may leave, to be preferred
POSTURE_GAIN = 0.2, 0.55  # and the series, of having none, under a controller: one joint, or more
GROWTH_MOVEMENTS = 3  # before which none are, on an arm of many joints
GROWTH_ROUNDS = 10
LIGHTEST_INERTIA = 0.02  # of the heaviest: a lighter direction gets no more emphasis
SLOWNESS_GAIN = 0.6  # the share of the error that a delay and lag may leave, to be chosen
HOLDING_SHARE = 0.05  # of the efforts, that posture alone must need to count as a hold
DEAD_ZONES = 0.1, 0.2, 0.4, 0.7, 1.2  # that are tried, over the commands' RMS
DEAD_ZONE_GAIN = 0.8  # the share of the error that a dead zone may leave, to be believed
WINDOW_DOUBT = 0.003  # the error that a window of unit weight is charged
PRIOR_STRENGTH = 0.005  # in determined weights: it keeps an untried family from being ruled out
QUIET = 0.05  # of the larger commands: a piece with less says little of how good the fit is
RETRY_WEIGHT = 0.3  # a difference of two trials may count as a record with this share of the error
GIVEN_UP, SUSPECT = 8, 0.03  # trials of an unsolved movement, and their weight until they fit
PRUNING_RECORDS = 32  # with fewer, a term that earns nothing may only be untried
MIXING_PRIOR, SLOPE_PRIOR = 0.01, 8.0  # rows' worth of belief that each is zero
FAMILY_GAIN = 0.02  # of the squared error, that a family must remove to stay
DRAWS = 4  # from the posterior, to tell where the model is unsure

# Raw logs, which dwell on a few movements and were not made to be learned from
PACES_IN_A_LOG = 20  # times over which its velocity changes; one movement has 4 to 15
FINEST_STROKE = 2000  # in a log, for that count
SHORT_CHAIN = 3  # joints, up to which all of a chain's terms can be tried at once
TERM_GAIN = 0.08  # of the squared error, that each term must remove to stay
UNUSUAL_PRICE = 16.0  # and this many times that, if a rigid arm with friction has no such term
SOUND_ERROR = 0.05  # of a fit that needs no more smoothing, which would only blur its friction
SMOOTHING_GAIN = 0.9  # the share of the error that twice the smoothing may leave, to be chosen
MOST_SMOOTHING = 0.2  # of the time over which a velocity changes

# Changes of the plant
CHANGE_EVIDENCE = 50  # the F ratio that counts as a change
FEWEST_COMPARED = 8  # pieces
LEAST_SCATTER = 0.03  # of their balance, so that exact records do not make any step a change
MOVEMENTS_PER_JOINT = 2  # after the first, that a changed plant needs for a model of its own
OLD_WEIGHT = 3e-5  # of what came before it: more would bias a model of twenty new movements

# The forward fit, as the prior of an arm's inertia
COUPLED_JOINTS = 3  # with fewer, plain probes excite every direction, and trials need not creep
RIGID_MISFIT = 0.3  # the share of the accelerations that it may leave unexplained
HEAVIEST_INERTIA = 500.0  # over the lightest: it cannot tell heavier directions from immovable
