"""One step of bounded least squares on a model's linearisation.

It minimises the cost that the model's posterior expects, plus small prices on rough commands and on
their distance from rest, within the limits on the commands and on their first two differences.
"""

from typing import NamedTuple

import numpy as np

from gar import signals
from gar._checks import Array
from gar.models.protocol import Linearisation, Model, Point
from gar.settings import SETTINGS

_INTERIOR_STEPS = 30  # at most; ten are usual


class Aim(NamedTuple):
    """What a plan is for. Errors are in tolerances, and commands at a task's own steps."""

    goal: Array  # (T + 1, n)
    metric: Array  # (S, k, n), as `Objective.metric`
    effort: float  # the price of a squared command at one node
    idle: Array  # (T, m): the commands of doing nothing extra
    scale: Array  # (m,): the size of a command that matters
    limits: Array  # (3, 2, m): of the commands, and of their differences at the nodes
    before: Array  # (2, m): the commands before the first node, or NaN
    tried: int  # the nodes for which the plan starts from a real trial
    miss: float  # by how much the model missed the task's last trial, if it has foreseen one
    wariness: float  # 1, or more after trials that were worse than the best


class Plan(NamedTuple):
    point: Point
    bound: bool = False  # whether a limit shaped it
    error: float = 0.0  # in tolerances, that the model expects of it


def plan(model: Model, start: Point, aim: Aim) -> Plan:
    """Gauss-Newton steps, until the model agrees with its own linearisation."""
    steps, nodes = len(start.commands), len(aim.metric)
    best, linear = Plan(start, False, np.inf), model.linearise(start)
    # The posterior is far too wide where nothing was excited, so it counts only as far as the model
    # has been seen to miss.
    least, most = SETTINGS.caution
    error = _size(aim, _gaps(start, aim, nodes))
    caution = min(least + most * (SETTINGS.clear_error * aim.miss / (error + 1e-9)) ** 2, most)
    if aim.tried and not aim.miss:
        caution = most
    for _ in range(SETTINGS.replans):
        point = best.point
        change, bound = _step(linear, point, start, aim, caution * aim.wariness)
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
        best, linear = Plan(tried, bound, promised + missed), about
        if share == 1 and missed < SETTINGS.negligible_miss * max(1, 0.1 * promised):
            break
    return best


def _gaps(point: Point, aim: Aim, nodes: int) -> Array:
    stride = len(point.commands) / nodes
    gaps = signals.low_pass((point.outputs - aim.goal)[None], 0.5 * np.sqrt(stride**2 - 1))
    return signals.resample(gaps, nodes)[0, 1:]


def _size(aim: Aim, errors: Array) -> float:
    return float(np.linalg.norm(aim.metric @ errors[:, :, None]))


def _step(
    linear: Linearisation, point: Point, start: Point, aim: Aim, caution: float
) -> tuple[Array, bool]:
    """The (S, m) change of the commands, and whether a limit binds it.

    A long movement is planned in overlapping windows, so the time grows as its length.
    """
    (nodes, _, n), m, scale = aim.metric.shape, len(aim.scale), aim.scale
    commands = np.array([point.commands, aim.idle, start.commands])
    sent, idle, first = signals.resample_held(commands, nodes) / scale
    gaps, change, bound = _gaps(point, aim, nodes), np.zeros((nodes, m)), False
    width = nodes if linear.periodic else max(2 * SETTINGS.plan_unknowns // m, SETTINGS.nodes[0])
    damping = aim.wariness * aim.miss**2 / nodes
    for begin in range(0, max(nodes - width // 2, 1) if width < nodes else 1, max(width // 2, 1)):
        part = slice(begin, min(begin + width, nodes))
        count, metric, now = part.stop - begin, aim.metric[part], sent + change
        errors = gaps + linear.respond((change * scale)[:, :, None], forced=True)[0, :, :, 0]
        unit = (np.eye(count * m) * np.tile(scale, count)).reshape(count, m, -1)
        gains = metric @ linear.part(part).respond(unit, draws=True)
        rows, doubts = gains[0].reshape(-1, count * m), gains[1:].reshape(-1, count * m)
        hessian, pull = rows.T @ rows, -rows.T @ (metric @ errors[part, :, None]).ravel()

        # Differences reach back to the two commands before the window, which are fixed.
        eye, earlier = np.eye(count), now[-2:] if linear.periodic else aim.before / scale
        moves = np.vstack([eye[-2:] if linear.periodic else np.zeros((2, count)), eye])
        levels = np.vstack([earlier, now])[begin : part.stop + 2]
        operators, values = (
            [np.diff(x, k, axis=0)[2 - k :] for k in range(3)] for x in (moves, levels)
        )
        slope, bend = (operators[k][k * (not linear.periodic) :] for k in (1, 2))
        rough = slope.T @ slope + SETTINGS.bend_price * bend.T @ bend
        lasting = SETTINGS.lasting_price * rough + SETTINGS.distance_price[int(m > n)] * eye
        on_step = (damping + (aim.tried < nodes) / nodes) * rough
        on_step += damping * np.diag(np.arange(begin, part.stop) < aim.tried)
        for weights, offsets in (
            (np.kron(lasting / nodes, np.eye(m)), now - idle),
            (
                np.kron(on_step, np.eye(m)) + doubts.T @ doubts * (caution / SETTINGS.draws),
                now - first,
            ),
            (np.diag(np.tile(aim.effort * scale**2, count)), now),
        ):
            hessian += weights
            pull -= weights @ offsets[part].ravel()
        rooms = (limits[:, None] / scale - x for limits, x in zip(aim.limits, values, strict=True))
        step, binds = bounded_minimum(hessian, pull, list(zip(operators, rooms, strict=True)))
        change[part] += step.reshape(count, m)
        bound |= binds
    return change * scale, bound


def bounded_minimum(
    hessian: Array, pull: Array, sides: list[tuple[Array, Array]]
) -> tuple[Array, bool]:
    """The x that minimises ``x' H x / 2 - pull' x``, and whether a bound holds it.

    Each side is an (S, S) matrix D with (2, S, m) bounds on ``D @ x.reshape(S, m)``, which are NaN
    or infinite where there are none. The method is a primal-dual interior point one, with
    Mehrotra's predictor and corrector (Nocedal and Wright 2006, section 16.6).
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
    for _ in range(_INTERIOR_STEPS):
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
