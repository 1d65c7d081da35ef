"""From a log of trials to an inverse model. No parameter of the plant is read."""

from collections.abc import Sequence

import numpy as np

from gar.models.inverse import actuator, chain
from gar.models.inverse.change import since_last_change
from gar.models.inverse.identification import Design, Identification
from gar.models.inverse.model import InverseModel
from gar.models.inverse.regression import Posterior, few_terms, useful_families
from gar.models.inverse.samples import Samples
from gar.models.inverse.scales import Scales, has_raw_log, informative, measure, within_rows
from gar.models.inverse.terms import Vocabulary
from gar.plants.description import Description
from gar.settings import SETTINGS
from gar.signals import rms
from gar.trials import Record, Role


def fit_inverse(
    records: Sequence[Record], plant: Description, wanted: Sequence[Record] = ()
) -> InverseModel:
    """Regress what was sent on the movement that followed. `wanted` movements widen the priors."""
    # A repeat differs from its trial by noise alone, which would be fitted as an answer.
    records = [record for record in records if record.role != Role.REPEAT] or records
    spare = plant.n_commands > plant.n_joints
    records = informative(records[-(SETTINGS.mixed_pieces if spare else SETTINGS.most_pieces) :])
    scales = measure(records, wanted, len(set(plant.joint_types)) == 1)
    if not has_raw_log(records, scales):
        return _fit(records, plant, within_rows(records, scales), raw=False)
    model = _fit(records, plant, scales, raw=True)
    # A log's noise is seldom white, as when its clock jitters, so its fit is the better judge.
    most = SETTINGS.most_smoothing * np.median(scales.speed / scales.acceleration)
    while model.error > SETTINGS.sound_error:
        if (width := max(2 * model.smoothing, scales.resolution)) >= most:
            break
        wider = scales._replace(smoothing=width, resolution=max(scales.resolution, 0.7 * width))
        rival = _fit(records, plant, wider, raw=True)
        if rival.error > SETTINGS.smoothing_gain * model.error:
            break
        model = rival
    return model


def _fit(records: Sequence[Record], plant: Description, scales: Scales, raw: bool) -> InverseModel:
    samples = Samples(records, scales, plant.closed_loop)
    vocabulary = Vocabulary(scales, plant.joint_types)
    problem = Identification(samples, vocabulary, plant)
    series = problem.design(vocabulary.basic() + vocabulary.products())
    problem, posterior = _with_actuator(problem, series)
    if plant.command in ("signal", "velocity") and plant.n_commands == plant.n_joints:
        problem, posterior = _with_dead_zone(problem, series, posterior)
    fitted = series.values.T @ posterior.weights
    problem.keep_current(since_last_change(samples, problem.targets, fitted))

    design, posterior = series, problem.regress(series, posterior)
    models = []
    coupled = vocabulary.n >= SETTINGS.coupled_joints
    direct = not plant.closed_loop and vocabulary.n == plant.n_commands
    if raw and coupled and direct and vocabulary.n <= chain.LONGEST:
        # One log cannot teach each joint its own terms of posture, but joints share their links.
        rigid, links = problem.as_chain(posterior)
        rigid.reweigh(links, start := rigid.regress(links, posterior))
        models.append(rigid.model(links, rigid.regress(links, start, few_terms)))
    if plant.closed_loop:
        # On a stage that rings, terms of posture would stand in for the ringing, and mislead.
        plain = problem.design(vocabulary.basic())
        rival = problem.regress(plain, posterior)
        needed = SETTINGS.posture_gain[vocabulary.n > 1]
        if problem.misfit(posterior) > needed * problem.misfit(rival):
            design, posterior = plain, rival
    # Terms that are grown on one movement of a long chain fit it exactly, and no other.
    if raw or not coupled or samples.movements.max() >= SETTINGS.growth_movements:
        products = (raw and vocabulary.chain()) or problem.grown(design, posterior)
        exact = problem.design(list(dict.fromkeys(vocabulary.basic() + products)))
        rival = problem.regress(exact, posterior)
        # Greedy choice flatters its own fit, so it must do far better than the series, unless it
        # is about to be pruned hard.
        if problem.misfit(rival) < (1 if raw else SETTINGS.grown_gain) * problem.misfit(posterior):
            design, posterior = exact, rival

    problem.reweigh(design, posterior)
    pruning = useful_families if samples.pieces >= SETTINGS.pruning_records else None
    posterior = problem.regress(design, posterior, few_terms if raw else pruning)
    return min([problem.model(design, posterior), *models], key=lambda model: model.error)


def _with_actuator(problem: Identification, design: Design) -> tuple[Identification, Posterior]:
    """The fit under commands that act at once, or under a delay and lag that explain far more."""
    drives = actuator.candidates(problem.samples, problem.vocabulary, problem.weights)
    fits = [(driven, driven.regress(design)) for driven in map(problem.driven_by, drives)]
    prompt, slow = (driven.misfit(posterior) for driven, posterior in (fits[0], fits[-1]))
    # Rows from before a command takes effect fit trivially, which flatters a long delay.
    reached = 1 - fits[-1][0].transients[0].mean()
    return fits[-1 if slow < SETTINGS.slowness_gain * reached**2 * prompt else 0]


def _with_dead_zone(
    problem: Identification, design: Design, posterior: Posterior
) -> tuple[Identification, Posterior]:
    """The fit under a dead zone, such as a valve's overlap, if one explains more."""
    commands = problem.samples.commands(0.0, 0.0)
    sizes, fits = rms(commands, 0), {0.0: (problem, posterior)}
    if not ((commands.min(axis=0) < -0.2 * sizes) & (commands.max(axis=0) > 0.2 * sizes)).any():
        return problem, posterior

    def misfit(share: float) -> float:
        if share not in fits:
            rival = problem.driven_by(problem.drive, share * sizes)
            fits[share] = rival, rival.regress(design, posterior)
        # A dead zone shrinks the targets, and so their errors, whether or not it is there.
        return fits[share][0].misfit(fits[share][1]) / float(rms(fits[share][0].unshrunk))

    best = min(SETTINGS.dead_zones, key=misfit)
    if misfit(best) < misfit(0.0):
        best = min((best, 0.75 * best, 1.3 * best), key=misfit)
    return fits[best if misfit(best) < SETTINGS.dead_zone_gain * misfit(0.0) else 0.0]
