"""One step of bounded least squares on a model's linearisation.

It minimises the cost that the model's posterior expects, plus small prices on rough commands and on
their distance from rest, within the limits on the commands and on their first two differences.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gar import signals
from gar._checks import Array
from gar.models.protocol import Linearisation, Model, Point
from gar.settings import SETTINGS


class Aim(NamedTuple):
    """What a plan is for. Errors are in tolerances, and commands at a task's own steps."""

    goal: Array  # (T + 1, n)
    metric: Array  # (S, k, n), as `Objective.metric`
    effort: float  # the price of a squared command at one node
    idle: Array  # (T, m): the commands of doing nothing extra
    scale: Array  # (m,): the size of a command that matters
    limits: Array  # (3, 2, m): of the commands, and of their differences at the nodes
    before: Array  # (2, m): the commands before the first node, or NaN
    caution: float  # the weight of the model's uncertainty
    tried: int = 0  # the nodes that the plan starts from a real trial of,
    error: float = 0.0  # and that trial's error


class Plan(NamedTuple):
    point: Point
    linearisation: Linearisation | None = None
    bound: bool = False  # whether a limit shaped it
    error: float = 0.0  # in tolerances, that the model expects of it


def plan(model: Model, start: Point, aim: Aim) -> Plan:
    """Gauss-Newton steps, until the model agrees with its own linearisation."""
    steps, nodes = len(start.commands), len(aim.metric)
    linear = model.linearise(start)
    aim = aim._replace(error=_size(aim, _gaps(start, aim, nodes)))
    best = Plan(start, linear, False, np.inf)
    for _ in range(SETTINGS.replans):
        point = best.point
        change, bound = _step(linear, point, start, aim)
        for share in 1, 1 / 3:
            moved = linear.respond(share * change[:, :, None], forced=True)[0, :, :, 0]
            moved = np.vstack([moved[-1] * linear.periodic, moved]).clip(-1e12, 1e12)
            outputs = point.outputs + signals.spread(moved, steps)
            follows = model.closed_form and start.reference is not None
            commands = point.commands + signals.spread_held(share * change, steps)
            tried = Point(commands, outputs, outputs if follows else start.reference)
            about = model.linearise(tried)
            promised, missed = _size(aim, _gaps(tried, aim, nodes)), _size(aim, about.drift())
            if promised + missed < best.error:
                break
        else:
            break
        best, linear = Plan(tried, about, bound, promised + missed), about
        if share == 1 and missed < SETTINGS.negligible_miss * max(1, 0.1 * promised):
            break
    return best


def _gaps(point: Point, aim: Aim, nodes: int) -> Array:
    stride = len(point.commands) / nodes
    gaps = signals.low_pass((point.outputs - aim.goal)[None], 0.5 * np.sqrt(stride**2 - 1))
    return signals.resample(gaps, nodes)[0, 1:]


def _size(aim: Aim, errors: Array) -> float:
    return float(np.linalg.norm(aim.metric @ errors[:, :, None]))


def _step(linear: Linearisation, point: Point, start: Point, aim: Aim) -> tuple[Array, bool]:
    """The (S, m) change of the commands, and whether a limit binds it.

    A long movement is planned in overlapping windows, so the time grows as its length.
    """
    nodes, m = len(aim.metric), len(aim.scale)
    sent, idle, first = signals.resample_held(
        np.array([point.commands, aim.idle, start.commands]), nodes
    )
    gaps, change, bound = _gaps(point, aim, nodes), np.zeros((nodes, m)), False
    width = nodes if linear.periodic else max(2 * SETTINGS.plan_unknowns // m, SETTINGS.nodes[0])
    price = SETTINGS.roughness_price**2 / nodes
    for begin in range(0, max(nodes - width // 2, 1), width // 2):
        part = slice(begin, min(begin + width, nodes))
        count, metric = part.stop - begin, aim.metric[part]
        errors = gaps + linear.respond(change[:, :, None], forced=True)[0, :, :, 0]
        unit = (np.eye(count * m) * np.tile(aim.scale, count)).reshape(count, m, -1)
        gains = metric @ linear.part(part).respond(unit, draws=True)
        rows, doubts = gains[0].reshape(-1, count * m), gains[1:].reshape(-1, count * m)
        hessian, pull = rows.T @ rows, -rows.T @ (metric @ errors[part, :, None]).ravel()
        doubt = doubts.T @ doubts * (aim.caution / SETTINGS.draws)

        # Differences reach back to two commands before the window, which are fixed.
        now = np.vstack([aim.before, sent + change])[begin : part.stop + 2] / aim.scale
        eye = np.eye(count)
        padded = np.vstack([eye[-2:] if linear.periodic else 0 * eye[[0, 0]], eye])
        if linear.periodic:
            now[:2] = now[-2:]
        orders = [
            (np.diff(padded, k, axis=0)[2 - k :], np.diff(now, k, axis=0)[2 - k :])
            for k in range(3)
        ]
        slope, bend = (orders[k][0][k * (not linear.periodic) :] for k in (1, 2))
        rough = slope.T @ slope + SETTINGS.bend_price * bend.T @ bend
        spare = SETTINGS.distance_price[int(m > gaps.shape[1])] * eye
        tried = SETTINGS.step_distance * np.diag(np.arange(begin, part.stop) < aim.tried)
        damping = aim.caution * (price + SETTINGS.step_price * aim.error**2 / nodes)
        for weights, offsets in (
            (np.kron(price * (rough + spare), np.eye(m)), sent + change - idle),
            (doubt + np.kron(damping * (rough + tried), np.eye(m)), sent + change - first),
            (np.diag(np.tile(aim.effort * aim.scale**2, count)), sent + change),
        ):
            hessian += weights
            pull -= weights @ (offsets[part] / aim.scale).ravel()
        sides = [
            (d, limits[:, None] / aim.scale - x)
            for (d, x), limits in zip(orders, aim.limits, strict=True)
        ]
        step, binds = bounded_minimum(hessian, pull, sides)
        change[part] += step.reshape(count, m) * aim.scale
        bound |= binds
    return change, bound


def bounded_minimum(
    hessian: Array, pull: Array, sides: list[tuple[Array, Array]]
) -> tuple[Array, bool]:
    """The x that minimises ``x' H x / 2 - pull' x``, and whether a bound holds it.

    Each side is an (S, S) matrix D with (2, S, m) bounds on ``D @ x.reshape(S, m)``, which are NaN
    or infinite where there are none. The method is a primal-dual interior point one, with Mehrotra's
    predictor and corrector (Nocedal and Wright 2006, section 16.6).
    """
    from scipy import linalg, sparse

    def factored(matrix: Array) -> tuple[Array, bool]:
        matrix[np.diag_indices_from(matrix)] *= 1 + 1e-12
        return linalg.cho_factor(matrix, overwrite_a=True, check_finite=False)

    x = linalg.cho_solve(factored(hessian.copy()), pull, check_finite=False)
    m = sides[0][1].shape[2]
    values = [(d @ x.reshape(-1, m), low, high) for d, (low, high) in sides]
    if not any((v < low).any() or (v > high).any() for v, low, high in values):
        return x, False
    blocks = [sparse.kron(sparse.csr_array(d), sparse.identity(m)) for d, _ in sides]
    room = np.concatenate([s * b[k].ravel() for _, b in sides for k, s in enumerate((-1, 1))])
    rows = sparse.vstack([s * block for block in blocks for s in (-1, 1)], "csr")[np.isfinite(room)]
    room, x = room[np.isfinite(room)], 0 * x
    slack = np.maximum(room, 0.1 * np.minimum(np.abs(room).mean(), 1))
    force = (np.abs(pull).mean() + 1e-9) * slack.min() / slack
    for _ in range(SETTINGS.interior_steps):
        gap, outside = slack @ force, rows @ x + slack - room
        if gap < 1e-3 and np.abs(outside).max() < 1e-6:
            break
        stiffness = force / (slack + 1e-12 * force / hessian.diagonal().max())
        system = factored(hessian + (rows.T @ sparse.diags(stiffness) @ rows).toarray())
        centre = np.zeros(len(room))
        for _ in "pc":
            pushes = centre / slack + stiffness * outside
            dx = linalg.cho_solve(system, pull - hessian @ x - rows.T @ pushes, check_finite=False)
            ds, df = -outside - rows @ dx, pushes + stiffness * (rows @ dx) - force
            length = 0.99 / max((-ds / slack).max(), (-df / force).max(), 0.99)
            predicted = (slack + length * ds) @ (force + length * df)
            centre = min(predicted / gap, 1) ** 3 * gap / len(room) - length**2 * ds * df
        x, slack, force = x + length * dx, slack + length * ds, force + length * df
    return x, True
