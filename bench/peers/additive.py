"""gar's additive regression and its training, one task at a time, in plain Numba.

The algorithm and constants are those of `method="additive"` on the two-link arm.
"""

import numba
import numpy as np
from peers import two_link

jit = numba.njit(fastmath=True, error_model="numpy")
inline = numba.njit(fastmath=True, error_model="numpy", forceinline=True)
rk4 = two_link._make_step(np.float64, inline(lambda x: (np.sin(x), np.cos(x))), inline)
A1, A2, A3 = two_link.A1, two_link.A2, two_link.A3
PATIENCE, LEAST_GAIN = 16, 0.01


@jit
def rollout(start, torques, dt, out):
    q1, q2, v1, v2 = start[0], start[1], 0.0, 0.0
    for t in range(0, len(torques), 2):
        q1, q2, v1, v2 = rk4(q1, q2, v1, v2, torques[t], torques[t + 1], dt)
        out[t], out[t + 1] = q1, q2


@jit
def mean_square_gap(a, b):
    total = 0.0
    for i in range(len(a)):
        total += (a[i] - b[i]) ** 2
    return total / len(a)


@jit
def solve_one(path, dt, sequences, unit_responses, norms, tol, max_trials, coefficients):
    target = path[1:].ravel()
    size = len(target)
    best, best_q, torques, q = np.zeros(size), np.empty(size), np.empty(size), np.empty(size)
    coefficients[:] = 0
    rollout(path[0], best, dt, best_q)
    cost, trials, stalls = mean_square_gap(best_q, target), 1, 0
    scores = unit_responses @ (target - best_q)
    while cost > tol**2 and trials < max_trials and stalls < PATIENCE:
        k = np.argmax(np.abs(scores))
        if scores[k] == 0:
            break
        step, before = scores[k] / norms[k], cost
        scores[k] = 0
        for _ in range(2):
            for i in range(size):
                torques[i] = best[i] + step * sequences[k, i]
            rollout(path[0], torques, dt, q)
            trials += 1
            new, curve = mean_square_gap(q, target), mean_square_gap(q, best_q)
            ratio = min(max(0.5 + 0.5 * (cost - new) / curve, -4.0), 4.0)
            if new < cost:
                best, torques, best_q, q = torques, best, q, best_q
                coefficients[k] += step
                cost, ratio = new, ratio - 1
            if cost <= tol**2 or ratio**2 * curve < 0.25 * LEAST_GAIN * cost:
                break
            step *= ratio
        stalls += 1
        if cost < (1 - LEAST_GAIN) * before:
            stalls, scores = 0, unit_responses @ (target - best_q)
    return np.sqrt(cost), trials


@jit
def solve(paths, dt, sequences, responses, tol, max_trials):
    """The RMSE and trials of each task, for (K, 2 T) sequences and responses."""
    norms = np.sqrt((responses**2).sum(axis=1))
    unit = responses / norms.reshape(-1, 1)
    out, coefficients = np.empty((2, len(paths))), np.empty(len(norms))
    for b in range(len(paths)):
        out[0, b], out[1, b] = solve_one(
            paths[b], dt, sequences, unit, norms, tol, max_trials, coefficients
        )
    return out


@jit
def teach(path, dt, applied):
    steps = len(path) - 1
    feedforward, feedback = np.zeros((steps, 2)), np.empty((steps, 2))
    for _ in range(30):
        q1, q2, v1, v2, error = path[0, 0], path[0, 1], 0.0, 0.0, 0.0
        for t in range(steps):
            s1 = (path[t + 1, 0] - path[t - 1, 0]) / (2 * dt) if t else 0.0
            s2 = (path[t + 1, 1] - path[t - 1, 1]) / (2 * dt) if t else 0.0
            a1 = 0.15 / dt**2 * (path[t, 0] - q1) + 0.75 / dt * (s1 - v1)
            a2 = 0.15 / dt**2 * (path[t, 1] - q2) + 0.75 / dt * (s2 - v2)
            g = A2 * np.cos(q2)
            feedback[t, 0] = (A1 + 2 * g) * a1 + (A3 + g) * a2
            feedback[t, 1] = (A3 + g) * a1 + A3 * a2
            for j in range(2):
                applied[2 * t + j] = feedforward[t, j] + feedback[t, j]
            q1, q2, v1, v2 = rk4(q1, q2, v1, v2, applied[2 * t], applied[2 * t + 1], dt)
            error += (q1 - path[t + 1, 0]) ** 2 + (q2 - path[t + 1, 1]) ** 2
        if error <= 2 * steps * 0.001**2:
            return True
        feedforward[:-1] += feedback[1:]
        feedforward[-1] += feedback[-1]
    return False


@jit
def train(paths, dt, capacity, threshold):
    """Which tasks needed teaching."""
    size = 2 * (paths.shape[1] - 1)
    sequences, unit = np.zeros((capacity, size)), np.zeros((capacity, size))
    norms, activation, used = np.ones(capacity), np.zeros(capacity), np.zeros(capacity)
    home, lesson = np.array([np.pi / 4, np.pi / 2]), np.empty(size)
    taught, count = np.zeros(len(paths), np.bool_), 0
    for b in range(len(paths)):
        if count:
            rmse, _ = solve_one(
                paths[b], dt, sequences, unit[:count], norms, threshold, 1500, used[:count]
            )
            if rmse <= threshold:
                activation += np.abs(used)
                continue
        taught[b] = True
        if teach(paths[b], dt, lesson):
            k = count if count < capacity else np.argmin(activation)
            activation[k] = np.median(activation[:count]) if count else 0.0
            count = min(count + 1, capacity)
            sequences[k] = lesson
            rollout(home, lesson, dt, unit[k])
            unit[k, 0::2] -= home[0]
            unit[k, 1::2] -= home[1]
            norms[k] = np.linalg.norm(unit[k])
            unit[k] /= norms[k]
    return taught
