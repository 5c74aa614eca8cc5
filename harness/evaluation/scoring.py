"""Score one checkpoint: let it write, then measure its texts and people's alike."""

import bz2
import hashlib
import time
from contextlib import suppress
from functools import partial

import numpy as np
import torch

from harness import hardware
from harness.bundle import Writer
from harness.config import Recipe
from harness.data.rows import Conditions, Row
from harness.data.shards import Shards
from harness.errors import UserError
from harness.evaluation.bootstrap import ratio
from harness.evaluation.copying import Traced, trace
from harness.evaluation.held_out import HeldOut, key_of, within
from harness.evaluation.obedience import cross_check, likelihood_test
from harness.evaluation.results import Coverage, Prompt, Result, Sample, Scores
from harness.evaluation.verdicts import verdicts
from harness.evaluation.yardstick import Yardstick

PROMPTS = 3
MOST_COPIED = 3
TESTED_ROWS = 300


def settings_of(recipe: Recipe) -> str:
    settings = recipe.evaluate.model_dump_json(exclude={"inline"}) + recipe.decode.model_dump_json()
    return hashlib.sha256(settings.encode()).hexdigest()[:16]


class Scorer:
    """What all the checkpoints of a run share, for the validation rows or those of `file`."""

    def __init__(self, writer: Writer, shards: Shards, file: str | None = None) -> None:
        self.settings = settings_of(writer.recipe)
        self._shards, self._file, self._config = shards, file, writer.recipe.evaluate
        rows = writer.read(file) if file else shards.rows("valid")
        self._held_out = held_out = HeldOut(rows, self._config)
        if not held_out.rows:
            raise UserError(f"{file or shards.url} holds no text to score. Give a table with rows.")
        self._yardstick = Yardstick(held_out, shards.rows("train"), writer.recipe)
        self._prompts = _prompts(writer, held_out)
        self._tested = held_out.scored[:TESTED_ROWS] if writer.schema.columns else []
        # bzip2 would get a text's second occurrence for nothing, and the model would not.
        text = "".join(dict.fromkeys(row.text for row in held_out.scored)).encode()
        self._bzip2 = 8 * len(bz2.compress(text)) / len(text)

    def score(self, writer: Writer) -> tuple[Result, list[Sample]]:
        """The result, and every text that the model wrote for it."""
        started = time.monotonic()
        held_out, yardstick, count = self._held_out, self._yardstick, len(self._held_out.sample)
        nats = partial(_nats, writer)
        own_nats = nats(held_out.scored if writer.schema.lossless else self._tested)
        test = partial(likelihood_test, self._tested, own_nats=own_nats, nats=nats)
        by_likelihood = {column: test(column) for column in yardstick.unjudged}

        asked, inputs = held_out.asked, [group[0].conditions for group in held_out.inputs]
        # The sample is normally the first inputs, and then needs no decoding of its own.
        asked = inputs if inputs[: len(asked)] == asked else asked + inputs
        outputs, shown = self._write(writer, asked)
        references = yardstick.against_references(outputs[len(outputs) - len(inputs) :])

        traced, searched = trace(
            [*(row.text for row in held_out.sample), *outputs, *shown],
            (row.text for row in within(self._shards.rows("train"), self._config.copy_bytes)),
        )
        people, written = traced[:count], traced[count : -len(shown)]
        samples = list(map(_sample, asked, written))
        prompted = list(map(_sample, 2 * self._prompts, traced[-len(shown) :]))

        model = yardstick.measure(written[: len(held_out.asked)], by_likelihood, references)
        for column, found in model.obedience.items():
            if found.method == "judge":
                model.obedience[column] = cross_check(found, partial(test, column))
        self._add_likelihood(model, writer, own_nats)
        human = yardstick.measure(people, by_likelihood, yardstick.human_references)
        return Result(
            step=writer.step,
            synthetic=self._shards.manifest.synthetic,
            settings=self.settings,
            seconds=time.monotonic() - started,
            data=self._coverage(searched),
            model=model,
            human=human,
            prompts=[
                Prompt(conditions=sample.conditions, sample=sample, beam=beam)
                for sample, beam in zip(prompted, prompted[len(self._prompts) :], strict=False)
            ],
            most_copied=_most_copied(samples),
            verdicts=verdicts(model, human, self._bzip2),
        ), samples

    def _write(self, writer: Writer, asked: list[Conditions]) -> tuple[list[str], list[str]]:
        """Texts for `asked`, and the prompts' samples followed by their beam searches."""
        # A batch lasts as long as its longest text, so the prompts share one where they can.
        work, own = dict.fromkeys(["sample", "beam"], self._prompts), writer.recipe.decode.strategy
        work[own] = work.get(own, []) + asked
        # Placeholders stay unfilled, as they are in the held-out text.
        texts = {
            strategy: [found.text for found in writer.generate(rows, strategy=strategy, fill={})]
            for strategy, rows in work.items()
        }
        count = len(self._prompts)
        return texts[own][-len(asked) :], texts["sample"][:count] + texts["beam"][:count]

    def _add_likelihood(self, scores: Scores, writer: Writer, nats: np.ndarray) -> None:
        rows = self._held_out.scored
        if not writer.schema.lossless:
            scores.perplexity = writer.score(rows).perplexity
            return
        sizes = np.array([len(row.text.encode()) for row in rows])
        bits = ratio(nats / np.log(2), sizes)
        scores.bits_per_byte, scores.intervals["bits_per_byte"] = bits.value, bits.interval

    def _coverage(self, searched: int) -> Coverage:
        return Coverage(
            file=self._file,
            fingerprint=self._held_out.fingerprint(),
            rows=len(self._held_out.rows),
            rows_scored=len(self._held_out.scored),
            bytes_scored=sum(len(row.text.encode()) for row in self._held_out.scored),
            bzip2_bits_per_byte=self._bzip2,
            pool_column=self._yardstick.pool_column,
            training_rows=sum(shard.rows for shard in self._shards.manifest.train),
            training_rows_searched=searched,
        )


def _nats(writer: Writer, rows: list[Row]) -> np.ndarray:
    """In bf16 where that is fast, unless the run asks for fp32: this is most of the work."""
    device = writer.model.device
    best = hardware.choose_precision("auto", device)
    exact = "fp32" in (writer.recipe.train.precision, writer.recipe.decode.precision)
    with torch.autocast(device.type, torch.bfloat16, enabled=best == "bf16" and not exact):
        return writer.nats(rows)


def _prompts(writer: Writer, held_out: HeldOut) -> list[Conditions]:
    """The recipe's prompts that fit this run's data, or else held-out conditions."""
    fitting = []
    for prompt in writer.recipe.evaluate.prompts:
        with suppress(UserError):
            fitting.append(writer.check(prompt))
    distinct = {key_of(row.conditions): row.conditions for row in held_out.sample}
    return fitting or list(distinct.values())[:PROMPTS]


def _sample(conditions: Conditions, traced: Traced) -> Sample:
    return Sample(conditions=conditions, text=traced.text, copied_spans=traced.spans())


def _most_copied(samples: list[Sample]) -> list[Sample]:
    copied = {sample.text: sample for sample in samples if sample.copied_spans}.values()
    return sorted(copied, key=lambda s: sum(a - b for a, b in s.copied_spans))[:MOST_COPIED]
