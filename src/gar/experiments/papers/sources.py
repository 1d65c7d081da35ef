"""The two papers, and what a reader must know before trusting a verdict on them."""

from typing import NamedTuple


class Paper(NamedTuple):
    """`choices` holds, for each part of the experiments, what is the paper's and what is ours."""

    title: str
    caveats: tuple[str, ...] = ()
    choices: tuple[tuple[str, str, str], ...] = ()


NOTES = (
    "Figures are means ± standard errors over seeds, and so are the bands and bars. A claim holds "
    "if the 95% t interval of every difference that it implies, paired by seed, lies on its side "
    "of zero. It does not hold if one lies on the other side, and is undecided otherwise. A claim "
    "against several rivals or controls quotes the strongest. There is no correction for the "
    "number of claims.",
    "We worked from extracts of both papers, so claims are judged on our reconstruction. "
    '"Our threshold" marks a number of ours that tests a word such as "sparse". "Tuned here" '
    "marks a plant or data set on which gar's defaults were chosen: expect less elsewhere.",
)

PAPERS = {
    "motor": Paper(
        "Chhabra and Jacobs (2008): Learning to Combine Motor Primitives Via Greedy Additive "
        "Regression",
        (
            "Trials are simulated without noise. Each system runs until it stops, or to its "
            "default limit of trials. The paper's four systems build no model of the plant; gar's "
            "benchmarks have far stronger rivals.",
        ),
        (
            (
                "Arm and tasks",
                "Two joints; curved paths of 100 steps; 3000 training and 100 test tasks",
                "The arm's parameters, the drawing of paths, and the payloads",
            ),
            (
                "GAR library",
                "Teach, admit and evict; capacities 50, 100 and 200; a Cartesian threshold of 0.02",
                "A joint threshold of 0.05 rad. Capacity 100 seldom fills, so 200 mostly repeats "
                "it",
            ),
            (
                "Additive regression",
                "The choice of sequence by correlation",
                "The line search, and stopping when no sequence gains 1%",
            ),
            (
                "PCA library",
                "Components of the sequences taught for 3000 tasks",
                "12 components for the arm, the best of 6 to 100 on separate tasks",
            ),
            (
                "Policy gradient",
                "A gradient over all coefficients",
                "Its form and constants, tuned on separate tasks; 5000 trials",
            ),
            (
                "Known optimum",
                "30 components; 49, 62, 3422 and 3879 calls for GAR+AR, PCA+AR, GAR+PG and PCA+PG",
                "The whole system, so the calls cannot be compared with those",
            ),
        ),
    ),
    "classification": Paper(
        "Liu, Liao and Carin (2007): Semi-Supervised Multitask Learning",
        (
            "gar's default is NeighborhoodClassifier on the UCI sets, and MultitaskClassifier on "
            "landmine. Both were tuned on these, among others; the manual has results on untuned "
            "data. The art-image experiment is left out, as its ratings are unavailable.",
            "Data: Pima, Smith et al. (1988); Ionosphere, Sigillito, Wing, Hutton and Baker "
            "(1989); WDBC, Wolberg, Street and Mangasarian; landmine, Xue, Liao, Carin and "
            "Krishnapuram (2007).",
        ),
        (
            (
                "UCI sets",
                "The graph, and 20 transductive and 50 inductive draws",
                "Features standardised on all training rows, labelled or not; the rivals' "
                "settings; a self-trained SVM in place of the transductive SVM; the controls",
            ),
            (
                "Landmine",
                "19 fields and six systems; 100 draws",
                "30 draws by default; MAP, where its supervised systems were Bayesian",
            ),
        ),
    ),
}
