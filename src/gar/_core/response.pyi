import enum

from gar._checks import Array

class Kind(enum.IntEnum):
    COS = 0
    SIN = 1
    POSITION = 2
    TRAVEL = 3
    VELOCITY = 4
    ACCELERATION = 5
    DIRECTION = 6
    KINDS = 7

def terms(states: Array, q0: Array, factors: Array) -> Array: ...
def torques(states: Array, q0: Array, factors: Array, weights: Array) -> Array: ...
def differentiate(q: Array, v0: Array, dt: float) -> Array: ...
def respond(nodes: Array, shared: Array, own: Array) -> Array: ...
def denoise(measured: Array, goal: Array, dt: float) -> Array: ...
def drift_power(torques: Array, mobility: Array) -> Array: ...
