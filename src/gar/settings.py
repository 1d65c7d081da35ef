"""The learner's tuned numbers. None has a unit: each is a count, or a share of what it names."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Settings:
    """`bench/ablations.py` shows what each mechanism earns. `docs/method.md` has the sources."""

    # Choosing among models
    loss_memory: float = 0.7  # of a model's loss, that is kept at each new trial
    dormant_loss: float = 3.0  # behind the leader, at which a model sits trials out to save time
    negligible_miss: float = 0.3  # tolerances: predictions that are both this near are equally good
    recent_trials: int = 32  # the newest trials that choice and trust look back on
    incumbency: float = 0.5  # taken off its loss, since it need not invert what it predicts
    founded_movements: int = 24  # after which the inverse model is refitted only between tasks

    # Forward models
    poles: int = 8  # the lags of an output in its own equation: enough for three resonances
    first_pole: float = 0.8  # of the filter that the fit starts from
    refilterings: int = 4  # rounds of Steiglitz and McBride's iteration
    forward_trials: int = 12  # the newest, which are fitted
    forward_rows: int = 2500  # and at most about this many nodes, which bounds the time
    noise_floor: float = 0.03  # tolerances: on exact data a fit would chase effects far below this
    prior_floor: float = 2e-3  # keeps a family that no trial has excited from being ruled out
    unseen_size: float = 5.0  # of a product at the movement's scale, over what one would expect
    unseen_slope: float = 0.3  # and of each further difference of it
    product_range: float = 5.0  # deviations of a signal, beyond which its products level off
    residual_width: float = 2.0  # samples, beyond which a residual counts as slow and not as noise
    anchor_memory: float = 0.6  # the weight that an older trial keeps as a guide, at each new one

    # The plan
    plan_unknowns: int = 600  # commands times nodes that are planned together
    nodes: tuple[int, int] = (100, 256)  # the fewest and the most, unless the movement is quick
    nodes_per_radian: float = 4.0  # of the movement's mean frequency, if it is
    replans: int = 3  # linearisations of a nonlinear model
    distance_price: tuple[float, float] = (1e-3, 0.1)  # from rest; the second with spare commands
    bend_price: float = 300.0  # of a command's second difference, over that of its first
    lasting_price: float = 0.01  # of both, once a whole trial has run and its step pays them
    caution: tuple[float, float] = (0.01, 0.3)  # the least and most weight of a model's doubt
    free_weight: float = 1e-6  # of the mean weight, which keeps free samples near the path
    joint_trace: float = 0.02  # of the joints' error in a task of the tip, so that none drifts
    feedback_room: float = 0.03  # of a command limit, that is left for the plant's own controller
    rejoining: float = 0.8  # tolerances, that returning to the path from a wrong start may cost
    target_smoothing: float = 0.3  # tolerances that a rough target may be smoothed by
    roughness: float = 0.5  # fourth differences' power over second; white noise has 11.7
    target_leap: float = 8.0  # times its largest ordinary change of speed
    cycles: tuple[int, int] = (6, 1000)  # the fewest cycles and steps in which a plant is to settle

    # Probes
    first_probe: float = 0.025  # of a command's range
    gentler_force: float = 0.1  # of that, in a whole trial of forces, which are integrated twice
    first_unbounded: float = 1e-6  # where it has no range: a guess that is wrong on the safe side
    first_steps: int = 10  # too few for an arm to fall far; half as many where a fall is certain
    louder: tuple[float, ...] = (5.0, 30.0, 1000.0)  # growth: within limits, unheard, and heard
    probe_harmonics: float = 6.0  # beyond which a probe's waves fade
    probe_travel: float = 0.08  # of the room, that a probe aims to move each output
    clear_answer: float = 0.008  # of the wanted travel: less may not have left a dead zone
    clear_signal: float = 8.0  # deviations of the sensor's noise
    rows_per_command: int = 12  # samples of probes, before a model is fitted
    enough_probes: int = 4  # or this many probes, where each must be short
    hold_probes: int = 7  # at most, in search of the command that holds a plant
    most_probes: int = 10

    # Trust. The room is the distance that a trial may leave the box around its path.
    risk_allowed: float = 0.5  # of the room, that a trial may be in danger of straying
    drift_allowed: float = 0.2  # of the room, within which a trial has kept near its path
    deviations: float = 2.0  # of the model's uncertainty, that count as risk
    first_surprise: float = 0.25  # of the commands, that a model of probes is taken to miss
    telling_push: float = 0.02  # of the room: a trial that pushed less says little of its model
    changed_load: float = 2.0  # that share, for a library that this plant has not yet borne out
    self_regulating: float = 1.8  # growth of the response to a steady push; an integrator has 2
    amplitude_growth: tuple[float, float] = (3.0, 16.0)  # after a poor and an exact forecast
    broken_promise: float = 20.0  # tolerances: if a first plan expects more, others are tried
    longest_leap: float = 4.0  # of a trial's length, over the part that has kept near the path
    chain_misses: tuple[float, float] = (0.01, 0.3)  # of the room: a tiny miss and a large one
    chain_strides: tuple[float, float] = (0.05, 0.3)  # of the steps, after a large and a tiny one
    push_growth: float = 6.0  # of how far untried forces would carry a free mass
    least_leap: float = 1.25  # of a trial's length, at least
    overspeed: float = 1.5  # times a speed limit, that a trial may be in danger of reaching
    step_back: float = 0.5  # of a worse step, or of an aborted movement, that is tried next
    cautious_reach: float = 0.2  # of the movement, that a first combination of primitives attempts

    # Tolerances
    tolerated_share: float = 0.05  # of a movement: the default is never more, whatever the unit
    tolerated_part: float = 0.2  # of one output's own travel, where its unit may be another
    negligible_travel: float = 0.02  # of the tolerance: an output with less is standing still
    least_size: float = 20.0  # tolerances: the size of a movement that is smaller than this
    finest_precision: float = 1e-6  # of that size, where the tolerance is zero
    clear_error: float = 3.0  # tolerances, beyond which a travel or an overshoot is real
    other_unit: float = 10.0  # a ratio of sizes that no servo explains, and its square no coupling

    # The screen
    start_share: float = 0.15  # of the movement's size, that a trial may start away from its task
    jump_share: float = 0.05  # of that size, that a jump must span
    jump_ratio: float = 12.0  # times the changes of speed that are usual in that trial
    usual_quantile: float = 0.8  # of those changes
    kick_rows: int = 5  # for which a leap of a command explains a jump
    weak_answer: float = 0.2  # of the expected travel: a trial with less is seen twice
    exact_miss: float = 0.05  # of the expected travel, after which a trial is seen twice
    gross_miss: float = 0.5  # if it misses by this much

    # The verdict
    quieting: float = 1.5  # samples of smoothing, before measured positions are differenced
    speed_slack: float = 0.05  # of a limit, since speeds are only estimated
    total_slack: float = 0.01  # and so are totals under feedback
    stalled_gain: float = 0.1  # of the cost: less is no gain
    settled_gain: float = 0.001  # the same, with a price on effort
    patience: int = 2  # stalls in a row, before their cause is sought
    explained_cost: float = 0.7  # the share of the cost that a plan must foresee, to blame a limit
    idle_share: float = 0.1  # of the wanted travel, or of the steps: less is next to none
    plateau: float = 0.03  # of a speed, within which it counts as level
    unstable_growth: float = 12.0  # of the response to a steady push, that explains a failure
    near_pass: float = 4.0  # tolerances, within which a stall casts doubt on a later pass
    repeat_margin: float = 1.05  # tolerances, that the median repeat is expected to meet
    negligible_wander: float = 0.1  # tolerances: a machine with less is quiet
    wander_doubt: float = 5.0  # wander from k repeats is taken 1 + this / k**2 times as large
    most_runs: int = 7  # of the same commands
    noisy: float = 0.6  # tolerances of scatter that explain an unsolved task,
    at_noise_floor: float = 3.0  # if its error is within this many times that scatter
    hopeless_noise: tuple[float, float] = (2.5, 1.0)  # that ends a task: after one repeat, and more
    steady_drift: float = 0.9  # the share of the changes between repeats that a trend must explain

    # Teaching
    teaching_aim: float = 0.1  # of the tolerance, for primitives and for rehearsals on a model
    rehearsal_trials: int = 20
    worth_teaching: float = 0.7  # of the best cost: a usable task goes on only while it gets below

    # The inverse model's step
    mixed_trials: int = 8  # of a task
    mixing_windows: int = 16  # in which a movement's samples are averaged
    mixing_ridge: float = 0.004  # of a trial's squared error: keeps weights from extrapolating
    curvature: float = 10.0  # how fast distant trials lose weight,
    doubtful_curvature: float = 150.0  # and how much faster under a poor model
    model_precision: float = 25.0  # where every trial has strayed, the model outweighs them
    linear_range: float = 0.03  # an error beyond which only the start of a trial is good evidence
    falling_growth: float = 2.5  # of the response to a steady push, beyond which mixing is causal
    good_gain: float = 0.36  # of the best cost: a trial that leaves more has that growth tested
    friction_at_goal: float = 0.2  # the share taken from the goal, since a trial's chatters
    stuck_speed: float = 0.1  # of the wanted one, below which all friction is taken from the goal
    settled_sharing: float = 0.1  # an error below which spare commands change as little as they can
    correction_priors: tuple[float, ...] = (96.0, 192.0, 0.2, 0.2, 700.0, 4800.0)  # see steps.pyx
    forgetting: float = 0.4  # the weight that earlier trials keep in the correction
    trusted_gap: float = 0.04  # from the goal, within which a doubtful model still holds
    usual_residual: float = 10.0  # times the model's own error: less is no sign of a changed plant
    friction_corner: float = 0.02  # of the typical speed
    quickest_instability: float = 0.05  # of a movement's duration: a quicker one is the fit's error
    batch_nodes: int = 50  # at which the batch path plans
    replanned_move: float = 0.05  # of the movement's size: a plan that moves more is redone
    furthest_plan: float = 1.0  # and beyond this from the target, the model no longer holds

    # The inverse fit: samples
    rows_each: int = 50  # from one record: more would only repeat their neighbours
    fewest_rows_each: int = 16
    most_rows_each: int = 200
    widest_row: int = 3  # resolutions, while there are rows to spare
    most_rows: int = 5000  # in all, which bounds the time of a fit
    piece: int = 128  # resolutions in each piece of a long recording
    most_pieces: int = 312
    mixed_pieces: int = 128  # with spare commands, whose lag and release need finer rows
    noise_share: float = 0.1  # of the accelerations that smoothing may leave as noise
    resolutions_in_a_movement: int = 25  # in the time over which its velocity changes
    end_margin: int = 4  # resolutions left out at the end of a record, whose future is unknown
    noisier: float = 10.0  # than the others, with no more movement: an idle record
    least_scale: float = 0.3  # of the liveliest joint's: one that kept still may move later

    # The inverse fit: variables
    direction_corners: tuple[float, ...] = (0.03, 0.15)  # of the typical speed
    hysteresis_travels: tuple[float, ...] = (0.003, 0.03, 0.2)  # of the range: backlash, seals
    memories: tuple[int, ...] = (10, 40)  # slow lags, such as creep and heat
    narrow_windows: tuple[int, ...] = (-2, -1, 1, 2, 3, 4, 5)  # for resonances and missed delay
    wide_windows: tuple[int, ...] = (-10, -6, -2, 2, 6, 10)
    wide: int = 4  # for zeros, which reach far back and ahead

    # The inverse fit: regression
    samples_per_error: int = 6  # residuals are smooth, so this many resolutions count as one sample
    closed_loop_samples: int = 16  # and this many under feedback, which hides an error for longer
    retry_overlap: float = 0.3  # k trials of one movement count as k ** (1 - this)
    evidence_updates: int = 3
    ample_samples: int = 1500  # of the priors; with more samples one update will do
    explained: float = 0.001  # relative error at which the sampling of the movement dominates
    terms_per_joint: int = 60  # the most products that are grown; a seven-joint arm needs them all
    grown_gain: float = 0.5  # of the series' error, that grown terms may leave to be chosen
    posture_gain: tuple[float, ...] = (0.2, 0.55)  # likewise of the series: one joint, or more
    growth_movements: int = 3  # before which none are, on an arm of many joints
    growth_rounds: int = 10
    lightest_inertia: float = 0.02  # of the heaviest: a lighter direction gets no more emphasis
    slowness_gain: float = 0.6  # of the error, that a delay and lag may leave to be chosen
    holding_share: float = 0.05  # of the efforts, that posture alone must need to count as a hold
    dead_zones: tuple[float, ...] = (0.1, 0.2, 0.4, 0.7, 1.2)  # of the commands' RMS
    dead_zone_gain: float = 0.8  # the share of the error that a dead zone may leave, to be believed
    window_doubt: float = 0.003  # the error that a window of unit weight is charged
    prior_strength: float = 0.005  # in determined weights: no untried family is ruled out
    quiet: float = 0.05  # of the larger commands: a piece with less says little of the fit
    retry_weight: float = 0.3  # of a record's error, that a difference of trials has at least
    given_up: int = 8
    suspect: float = 0.03  # trials of an unsolved movement, and their weight until they fit
    pruning_records: int = 32  # with fewer, a term that earns nothing may only be untried
    mixing_prior: float = 0.01
    slope_prior: float = 8.0  # rows' worth of belief that each is zero
    family_gain: float = 0.02  # of the squared error, that a family must remove to stay
    draws: int = 4  # from the posterior, to tell where the model is unsure

    # Raw logs, which dwell on a few movements and were not made to be learned from
    paces_in_a_log: int = 20  # times over which its velocity changes; one movement has 4 to 15
    finest_stroke: int = 2000  # in a log, for that count
    short_chain: int = 3  # joints, up to which all of a chain's terms can be tried at once
    term_gain: float = 0.08  # of the squared error, that each term must remove to stay
    unusual_price: float = 16.0  # times that, if a rigid arm with friction has no such term
    sound_error: float = 0.05  # of a fit that more smoothing would only blur
    smoothing_gain: float = 0.9  # of the error, that twice the smoothing may leave to be chosen
    most_smoothing: float = 0.2  # of the time over which a velocity changes

    # Changes of the plant
    change_evidence: int = 50  # the F ratio that counts as a change
    fewest_compared: int = 8  # pieces
    least_scatter: float = 0.03  # of their balance: on exact records any step would be a change
    movements_per_joint: int = 2  # that a changed plant needs for a model of its own
    old_weight: float = 3e-05  # of what came before: more would bias twenty new movements

    # The rough forward fit, as the prior of an arm's inertia
    coupled_joints: int = 3  # with fewer, plain probes excite every direction
    rigid_misfit: float = 0.3  # the share of the accelerations that it may leave unexplained
    heaviest_inertia: float = 500.0  # over the lightest: a heavier direction seems immovable


SETTINGS = Settings()
