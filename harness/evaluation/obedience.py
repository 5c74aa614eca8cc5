"""Whether text follows a condition, decided from an interval and never from a point."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from harness.data.rows import Row
from harness.evaluation.bootstrap import Estimate, bootstrap, divide, mean
from harness.evaluation.judge import Judge
from harness.evaluation.results import Compliance, Obedience
from harness.evaluation.words import Words, split_words

CONFIDENCE = 0.99
# Both are lifts: shares of the way from chance to perfect.
FOLLOWS_ABOVE = 0.05
IGNORES_BELOW = 0.25
# The bootstrap of a handful of lucky texts has no spread at all.
FEWEST_TEXTS = 20
# A model that has learned nothing about a column still leans a little, and always the same way.
TIE_NATS = 0.1


def decide(lift: Estimate, texts: int, attainable: float = 1.0) -> Compliance:
    """`attainable` is the lift of human text, which a weak judge keeps low."""
    if texts < FEWEST_TEXTS:
        return "unclear"
    if lift.low > FOLLOWS_ABOVE:
        return "follows"
    if lift.low <= 0 and lift.high < min(IGNORES_BELOW, attainable / 2):
        return "ignores"
    return "unclear"


class _Agreement(NamedTuple):
    texts: int
    accuracy: Estimate
    chance: float
    lift: Estimate


class JudgeTest:
    """Does a judge find, in each text, the value that was asked for?"""

    def __init__(
        self, judge: Judge, held_out: Sequence[Words], values: Sequence[str | None]
    ) -> None:
        self._judge, self._values = judge, values
        self._on_people = self._agreement(held_out)

    def apply(self, texts: Sequence[Words]) -> Obedience:
        """Text i was written for the conditions of held-out text i."""
        found, people = self._agreement(texts), self._on_people
        can_tell = decide(people.lift, people.texts) == "follows"
        return Obedience(
            method="judge",
            texts=found.texts,
            accuracy=found.accuracy.value,
            accuracy_interval=found.accuracy.interval,
            chance=found.chance,
            lift=found.lift.interval,
            verdict=decide(found.lift, found.texts, people.lift.value) if can_tell else "unclear",
            judge_accuracy=people.accuracy.value,
            judge_texts=people.texts,
            doubt=None if can_tell else "weak judge",
        )

    def _agreement(self, texts: Sequence[Words]) -> _Agreement:
        given = [(t, v) for t, v in zip(texts, self._values, strict=False) if self._judge.knows(v)]
        if not given:
            return _Agreement(0, Estimate(0, 0, 0), 0.0, Estimate(0, 0, 0))
        asked = self._judge.classes_of([value for _, value in given])
        found = self._judge.read([text for text, _ in given])
        credit = self._judge.credit
        one_hot = np.eye(len(credit))

        def kappa(sums: np.ndarray) -> np.ndarray:
            shares = sums / len(given)
            asked_shares, found_shares = np.hsplit(shares[:, 1:], 2)
            by_chance = (asked_shares @ credit * found_shares).sum(axis=1)
            return divide(np.round(shares[:, 0] - by_chance, 12), 1 - by_chance)

        counts = np.column_stack([credit[asked, found], one_hot[asked], one_hot[found]])
        # Chance is what the same answers would score in a random order, so a habit earns nothing.
        chance = one_hot[asked].mean(axis=0) @ one_hot[found].mean(axis=0)
        lift = bootstrap(counts, kappa, CONFIDENCE)
        return _Agreement(len(given), mean(asked == found), chance, lift)


def likelihood_test(
    rows: Sequence[Row],
    column: str,
    own_nats: np.ndarray,
    nats: Callable[[list[Row]], np.ndarray],
) -> Obedience:
    """Is human text more likely under its own value of a column than under another row's?

    The model's own text would prove nothing: a model that reacts to the column at random still
    prefers the value that it wrote the text for.
    """
    given = [i for i, row in enumerate(rows) if row.conditions.get(column) is not None]
    shuffled = {}
    for i, donor in zip(given, np.random.default_rng(0).permutation(given), strict=True):
        value = rows[donor].conditions[column]
        if value != rows[i].conditions[column]:
            shuffled[i] = Row(rows[i].text, {**rows[i].conditions, column: value})
    accuracy, lift = Estimate(0.5, 0.5, 0.5), Estimate(0, 0, 0)
    if shuffled:
        saved = nats(list(shuffled.values())) - own_nats[list(shuffled)]
        wins = np.sign(saved) * (np.abs(saved) > TIE_NATS)
        accuracy, lift = mean((1 + wins) / 2), mean(wins, CONFIDENCE)
    return Obedience(
        method="likelihood",
        texts=len(shuffled),
        accuracy=accuracy.value,
        accuracy_interval=accuracy.interval,
        chance=0.5,
        lift=lift.interval,
        verdict=decide(lift, len(shuffled)),
    )


def cross_check(judged: Obedience, alone: Callable[[], Obedience]) -> Obedience:
    """`alone` runs the column's likelihood test, in which the other columns stay as they are."""
    # If hotels get more stars than diners, a model that reads only the name pleases the judge too.
    if judged.verdict == "follows" and alone().lift[0] <= 0:
        return judged.model_copy(update={"verdict": "unclear", "doubt": "other columns"})
    if judged.doubt == "weak judge" and alone().verdict == "ignores":
        return judged.model_copy(update={"verdict": "ignores"})
    return judged


def with_keyword_use(
    obedience: Obedience, texts: Sequence[Words], keywords: Sequence[str | None]
) -> Obedience:
    used = [
        [word in text for word in words]
        for text, cell in zip(texts, keywords, strict=True)
        if (words := split_words(cell or ""))
    ]
    if not used:
        return obedience
    return obedience.model_copy(
        update={
            "keywords_used": sum(map(sum, used)) / sum(map(len, used)),
            "texts_with_keyword": sum(map(any, used)) / len(used),
        }
    )
