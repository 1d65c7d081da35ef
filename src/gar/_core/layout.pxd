# What every rollout of a model shares: its sizes, and which terms it has. Whatever may differ
# between rollouts is a vector in the model's own parameters.

cdef enum:
    MAX_JOINTS = 64
    MUSCLE_COUNT = 6

cdef enum:  # features
    FIELD = 1
    TIP_FORCE = 2
    MUSCLES = 4
    FRICTION = 8
    MIMIC = 16
    UNEVEN_FIELD = 32  # on the two-link arm, one that depends on where the arm points
    STOPS = 64
    SPRING = 128  # on the tip; it comes with TIP_FORCE
    TREE = 256  # some link hangs from another than the one before it

cdef enum:  # the shape of a link: the terms that are not zero
    SLIDES = 1
    OFFSET_X = 2
    OFFSET_Y = 4
    OFFSET_Z = 8
    QUARTER_TWIST = 16
    ANY_TWIST = 32
    CARRIES_MASS = 64  # it slides, or a link beyond it does
    CARRIES_TIP = 128
    # Only a tree has these. Its links are in depth-first order.
    BRANCH = 256  # its parent is not the link before it
    FORK = 512  # it has several children
    SWIVEL = 1024
    JOINT_SLIDES = 2048  # the joint of the same number does, whichever link that moves


cdef struct Sparsity:
    # Row j of a mass matrix holds an entry for each ancestor of j, from the root out, then its own.
    short parent[MAX_JOINTS]  # -1 for the base
    short row[MAX_JOINTS + 1]  # where each begins
    # Limbs share no entry, so each is worked on alone.
    int limbs
    short limb[MAX_JOINTS + 1]  # where each begins
    short trunk[MAX_JOINTS]  # how many of its first rows are a chain, and so a whole triangle


cdef struct Layout:
    bint is_chain
    bint noisy
    int joints
    int links  # more than the joints, if some mimic others
    int commands
    int muscles
    int tips
    int dimensions  # of a tip
    int features
    int parameters  # in a row of the model's table, where kp and kd follow them
    int gains  # in each of those: none, one for each joint, or a square
    double delay  # of the feedback, s
    double shortest_step  # the least of the rollouts' longest steps
    short shape[MAX_JOINTS]
    short joint_of[MAX_JOINTS]  # the joint that moves each link
    short link_of[MAX_JOINTS]  # a link that each joint moves as it is, with no gearing
    short tip_link[MAX_JOINTS]
    Sparsity by_link
    Sparsity by_joint
