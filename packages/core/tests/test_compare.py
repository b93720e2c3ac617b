import cortexrun
from cortexrun import Result, Score


def test_the_verdict_counts_wins_and_those_clear_of_the_intervals(tmp_path):
    planted = [  # the goal, then each run's value and the half-width of its interval
        ("lower", (1, 0.1), (2, 0.1)),
        ("lower", (1, 0.6), (2, 0.6)),
        ("higher", (1, 0.1), (2, 0.1)),
        (5.0, (5.1, 0.1), (6, 1.5)),
        ("lower", (1, 0.1), (1, 0.1)),
        (None, (1, 0.1), (2, 0.1)),
    ]
    goals, *runs = zip(*planted, strict=True)
    for name, found in zip("ab", runs, strict=True):
        scores = [
            Score(name=f"s{i}", label=f"s{i}", goal=goal, value=x, low=x - half, high=x + half)
            for i, (goal, (x, half)) in enumerate(zip(goals, found, strict=True))
        ]
        Result(name, scores=scores).save(tmp_path / name, report=False)
    assert cortexrun.run("compare", runs=[tmp_path / "a", tmp_path / "b"]).notes[0] == (
        "Best of 2 runs, on 5 shared scores: a on 3 (1 clear of the intervals), "
        "b on 1 (1 clear of the intervals)."
    )
