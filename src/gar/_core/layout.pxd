# What every rollout of a model shares: its sizes, and which terms it has. Whatever may differ
# between rollouts is a vector in the model's own parameters.

cdef enum:
    MAX_JOINTS = 32
    MUSCLE_COUNT = 6

cdef enum:  # features
    FIELD = 1
    TIP_FORCE = 2
    MUSCLES = 4
    FRICTION = 8
    MIMIC = 16
    UNEVEN_FIELD = 32  # on the two-link arm, one that depends on where the arm points

cdef enum:  # the shape of a link: the terms that are not zero
    SLIDES = 1
    OFFSET_X = 2
    OFFSET_Y = 4
    OFFSET_Z = 8
    QUARTER_TWIST = 16
    ANY_TWIST = 32
    CARRIES_MASS = 64  # it slides, or a later link does


cdef struct Layout:
    int joints
    int links  # more than the joints, if some mimic others
    int commands
    int dimensions  # of the tip
    int features
    int shape[MAX_JOINTS]
    int joint_of[MAX_JOINTS]  # the joint that moves each link
