"""The one measure of any writer, model or human. Its pool and judges are built once."""

from collections.abc import Iterable, Sequence

import numpy as np

from harness.config import Recipe
from harness.data.cleaning import display
from harness.data.rows import Row
from harness.evaluation import bleu, variety
from harness.evaluation.bootstrap import mean, ratio
from harness.evaluation.copying import Traced
from harness.evaluation.held_out import HeldOut, within
from harness.evaluation.judge import Judge
from harness.evaluation.obedience import JudgeTest, with_keyword_use
from harness.evaluation.references import score_against_references
from harness.evaluation.results import Obedience, ReferenceScores, Scores
from harness.evaluation.words import Ngrams, Words, split_words

JUDGE_BYTES = 5_000_000


class Yardstick:
    def __init__(self, held_out: HeldOut, training: Iterable[Row], recipe: Recipe) -> None:
        self.held_out, self._recipe = held_out, recipe
        self._kinds = recipe.data.conditions
        pool = [split_words(row.text) for row in held_out.pool]

        self.pool_column = next((c for c, kind in self._kinds.items() if kind == "category"), None)
        categories = [row.conditions.get(self.pool_column or "") for row in held_out.pool]
        self._pools = bleu.CategoryPools(pool, categories)

        self._judged = self._train_judges(training, pool)
        self.unjudged = [column for column in self._kinds if column not in self._judged]
        """The columns that need the likelihood test."""

        several = [group for group in held_out.inputs if len(group) > 1]
        self.human_references = self._against(
            [display(group[0].text, recipe.data) for group in several],
            [group[1:] for group in several],
        )

    def _train_judges(self, training: Iterable[Row], pool: list[Words]) -> dict[str, JudgeTest]:
        columns = [c for c, kind in self._kinds.items() if kind in ("category", "number")]
        if not columns:
            return {}
        texts, cells = [], []
        for row in within(training, JUDGE_BYTES):
            texts.append(split_words(row.text))
            cells.append([row.conditions[column] for column in columns])
        tests = {}
        for column, values in zip(columns, zip(*cells, strict=True), strict=True):
            if judge := Judge.train(texts, values, numeric=self._kinds[column] == "number"):
                asked = [row.conditions[column] for row in self.held_out.pool]
                tests[column] = JudgeTest(judge, pool, asked)
        return tests

    def against_references(self, outputs: Sequence[str]) -> ReferenceScores:
        """`outputs` holds a text for each of `held_out.inputs`."""
        return self._against(outputs, self.held_out.inputs)

    def _against(self, outputs: Sequence[str], groups: list[list[Row]]) -> ReferenceScores:
        data, config = self._recipe.data, self._recipe.evaluate
        references = [[display(row.text, data) for row in group] for group in groups]
        return score_against_references(
            outputs, references, lowercase=config.lowercase, tokenize=config.tokenize
        )

    def measure(
        self,
        texts: Sequence[Traced],
        by_likelihood: dict[str, Obedience],
        references: ReferenceScores,
    ) -> Scores:
        """Text i was written for `held_out.asked[i]`."""
        ngrams = Ngrams([text.words for text in texts])
        # Scores that change with the number of texts are taken on as many as people wrote.
        words = [text.words for text in texts[: len(self.held_out.sample)]]
        paired, matches = Ngrams(words), self._pools.match(words)
        estimates = {
            "bleu5": bleu.bleu5(matches),
            "phrases": bleu.familiar_phrases(matches),
            "self_bleu": bleu.self_bleu(words),
            **{f"distinct_{order}": variety.distinct(paired, order) for order in (1, 2, 3)},
            "repetition": variety.repetition(ngrams),
            "length": mean(ngrams.lengths),
            "copied": ratio(np.array([text.copied.sum() for text in texts]), ngrams.lengths),
            "verbatim": mean(np.array([text.verbatim for text in texts])),
        }
        intervals = {name: found.interval for name, found in estimates.items()}
        return Scores.model_validate(
            {
                **references.model_dump(),
                **{name: found.value for name, found in estimates.items()},
                "intervals": references.intervals | intervals,
                "texts": len(words),
                "extra_texts": len(texts) - len(words),
                "precisions": bleu.precisions(matches.sum(axis=0)).tolist(),
                "pool_size": self._pools.mean_size(len(words)),
                "obedience": {c: self._obedience(c, words, by_likelihood) for c in self._kinds},
            }
        )

    def _obedience(
        self, column: str, texts: list[Words], by_likelihood: dict[str, Obedience]
    ) -> Obedience:
        if column in self._judged:
            return self._judged[column].apply(texts)
        if self._kinds[column] == "keywords":
            asked = [row.conditions[column] for row in self.held_out.sample]
            return with_keyword_use(by_likelihood[column], texts, asked)
        return by_likelihood[column]
