"""`npus verify` refutes nearly every small change of a standard rule that changes its results."""

from collections import Counter

import pytest
from rules import mutants


@pytest.mark.slow
def test_mutants_of_the_standard_rules_are_refuted(npus, full):
    drawn = mutants.draw_mutants("." if full else "rules", seed=1, per_rule=3 if full else 1)
    if not full:
        drawn = drawn[:30]
    long_cases = mutants.LONG_SEARCH_CASES if full else 600
    verdicts = {mutant: mutants.judge(npus.program, mutant, npus.folder, long_cases)[0] for mutant in drawn}
    counts = Counter(verdicts.values())
    refuted = counts["other values"] + counts["an error"]
    assert counts["other values"] >= len(drawn) // 6
    # In the quick share, one mutant is already more than a twentieth.
    assert counts["missed"] <= max(1, refuted // 19), [str(each) for each in drawn if verdicts[each] == "missed"]
