# Coulomb friction that holds. At the start of each RK4 step, every joint is found either to be
# held, and then comes to rest over the step and stays there, or to slide under a constant force.
# One that reverses within the step gets the mean of the forces before and after.

from gar._core.layout cimport MAX_JOINTS, Layout, Sparsity
from gar._core.simd cimport (
    any_less, clamp, clear, copy, fma, fnma, if_less, larger, magnitude, sign, splat, vec,
)
from gar._core.triangle cimport factorise, solve

cdef enum:
    MAX_SWEEPS = 60


cdef struct Grip:
    # One joint, over one step.
    vec lock  # an inertia so large that it dictates the acceleration; zero unless held
    vec stopping  # that acceleration
    vec force
    vec reversal  # the force before it reverses, less the force after
    vec heading  # `force` and `reversal` at the step's start, for each unit of the limit
    vec turn
    vec share  # of the step that passes before it reverses


cdef inline void choose_grips(
    Grip* grips, const vec* limit, const vec* mass, const vec* net, const vec* v, vec pace,
    const Layout* layout, vec* scratch,
) noexcept nogil:
    # The forces within their limits that leave the least kinetic energy after an Euler step of
    # 1 / pace, by projected Gauss-Seidel. `scratch` holds a triangle and a square.
    cdef const Sparsity* tree = &layout.by_joint
    cdef Py_ssize_t j, k, m, limb, first, longest = 0, n = layout.joints, size = tree.row[n]
    cdef vec* mobility = scratch + size
    cdef vec force[MAX_JOINTS]
    cdef vec ending[MAX_JOINTS]  # the velocity after the step, times the pace
    cdef vec inertia[MAX_JOINTS]
    cdef vec wanted, change, unsettled, staying, after, before, going = splat(1)
    copy(scratch, mass, size)
    factorise(scratch, layout)
    # Limbs do not move each other, so row k serves the kth joint of every limb.
    for limb in range(tree.limbs):
        longest = max(longest, tree.limb[limb + 1] - tree.limb[limb])
    clear(mobility, longest * n)
    for limb in range(tree.limbs):
        for j in range(tree.limb[limb], tree.limb[limb + 1]):
            mobility[(j - tree.limb[limb]) * n + j] = splat(1)
    for k in range(longest):
        solve(scratch, mobility + k * n, layout)
    for limb in range(tree.limbs):
        for j in range(tree.limb[limb], tree.limb[limb + 1]):
            inertia[j] = splat(1) / mobility[(j - tree.limb[limb]) * n + j]
    for j in range(n):
        force[j] = clamp(fnma(v[j] * pace, inertia[j], -net[j]), -limit[j], limit[j])
        ending[j] = net[j] + force[j]
    solve(scratch, ending, layout)
    for j in range(n):
        ending[j] = fma(v[j], pace, ending[j])

    for _ in range(MAX_SWEEPS):
        unsettled = splat(0)
        for limb in range(tree.limbs):
            first = tree.limb[limb]
            for j in range(first, tree.limb[limb + 1]):
                wanted = clamp(fnma(ending[j], inertia[j], force[j]), -limit[j], limit[j])
                change = going * (wanted - force[j])
                force[j] += change
                for m in range(first, tree.limb[limb + 1]):
                    ending[m] = fma(mobility[(j - first) * n + m], change, ending[m])
                unsettled = larger(fnma(splat(1e-3), limit[j], magnitude(change)), unsettled)
        # A lane that has settled stops there, however long its neighbours go on.
        going = if_less(splat(0), unsettled, splat(1), splat(0))
        if not any_less(splat(0), going):
            break

    for j in range(n):
        wanted = fnma(ending[j], inertia[j], force[j])
        # A joint that friction can stop is held only if friction can then keep it still.
        staying = fma(v[j] * pace, inertia[j], wanted)
        wanted = if_less(magnitude(wanted), limit[j], staying, wanted)
        after = if_less(magnitude(wanted), limit[j], splat(0), sign(wanted))
        before = if_less(splat(0), magnitude(v[j] * after), -sign(v[j]), after)
        grips[j].lock = if_less(magnitude(wanted), limit[j], splat(1e24), splat(0))
        grips[j].stopping = -v[j] * pace
        grips[j].heading = before
        grips[j].turn = before - after
        grips[j].force = before * limit[j]
        grips[j].reversal = grips[j].turn * limit[j]


cdef inline void time_reversal(Grip* grip, vec acceleration) noexcept nogil:
    # `acceleration` is the joint's under the force that it starts with.
    cdef vec share = grip.stopping / acceleration
    grip.share = if_less(splat(0), share, if_less(share, splat(1), share, splat(1)), splat(1))
    grip.force = fnma(splat(1) - grip.share, grip.reversal, grip.force)


cdef inline vec pull_reversal(const Grip* grip, vec acceleration, vec force_bar) noexcept nogil:
    # The cotangent of `stopping`. That of the acceleration is -share times it.
    return if_less(grip.share, splat(1), force_bar * grip.reversal / acceleration, splat(0))
