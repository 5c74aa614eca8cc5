"""The scores in plain words. A fault is named only where the model's interval clears people's."""

from harness.evaluation.copying import SPAN_WORDS
from harness.evaluation.obedience import FEWEST_TEXTS
from harness.evaluation.results import Obedience, Scores, Verdict

COPYING_MARGIN = 0.10
LOOPING_MARGIN = 0.05
SAMENESS_MARGIN = 0.20
# Shares of the human BLEU5.
FAMILIAR, UNFAMILIAR = 0.75, 0.5


def verdicts(model: Scores, human: Scores, bzip2_bits_per_byte: float) -> list[Verdict]:
    return [
        quality(model, human, bzip2_bits_per_byte),
        *(obedience(column, found) for column, found in model.obedience.items()),
        copying(model, human),
        looping(model, human),
        variety(model, human),
    ]


def _exceeds(model: Scores, human: Scores, score: str, margin: float) -> bool:
    return model.intervals[score][0] > human.intervals[score][1] + margin


def quality(model: Scores, human: Scores, bzip2_bits_per_byte: float) -> Verdict:
    detail = f"Pooled BLEU5 is {model.bleu5:.2f}; people score {human.bleu5:.2f}."
    if model.bleu is not None:
        detail = f"BLEU is {model.bleu:.2f} and chrF {model.chrf:.2f}. {detail}"
    beats_bzip2 = True
    if model.bits_per_byte is not None:
        beats_bzip2 = model.bits_per_byte < bzip2_bits_per_byte
        detail += (
            f" Held-out text costs the model {model.bits_per_byte:.2f} bits a byte,"
            f" and bzip2 {bzip2_bits_per_byte:.2f}."
        )
    if model.length < 1:
        level, headline = "bad", "Writes next to nothing"
    elif not beats_bzip2:
        level, headline = "bad", "Predicts held-out text worse than a file compressor"
    elif model.intervals["bleu5"][1] < UNFAMILIAR * human.intervals["bleu5"][0]:
        level, headline = "bad", "Does not write like the held-out text"
    elif model.texts >= FEWEST_TEXTS and model.intervals["bleu5"][0] > FAMILIAR * human.bleu5 > 0:
        level, headline = "good", "Uses the phrases that people use"
    else:
        level, headline = "unclear", "Unclear whether it writes like people"
    return Verdict(topic="quality", level=level, headline=headline, detail=detail)


def obedience(column: str, found: Obedience) -> Verdict:
    if found.method == "judge":
        detail = (
            f"A judge finds the exact value in {found.accuracy:.0%} of its texts and"
            f" {found.judge_accuracy:.0%} of people's; chance is {found.chance:.0%}."
        )
    else:
        detail = (
            f"It prefers a human text's own value to a shuffled one {found.accuracy:.0%} of the"
            " time; chance is 50%."
        )
    if found.keywords_used is not None:
        detail += f" It uses {found.keywords_used:.0%} of the keywords."
    if found.texts < FEWEST_TEXTS:
        detail = f"A verdict needs {FEWEST_TEXTS} held-out texts to test; there are {found.texts}."
    level, headline = {
        "follows": ("good", f"Follows {column}"),
        "ignores": ("bad", f"Ignores {column}"),
        "unclear": ("unclear", f"Unclear whether it follows {column}"),
    }[found.verdict]
    return Verdict(topic=f"obedience.{column}", level=level, headline=headline, detail=detail)


def copying(model: Scores, human: Scores) -> Verdict:
    detail = (
        f"{model.copied:.1%} of its words lie in runs of {SPAN_WORDS} or more from the training"
        f" set (people: {human.copied:.1%}), and {model.verbatim:.1%} of its texts are copied"
        f" whole (people: {human.verbatim:.1%})."
    )
    if any(_exceeds(model, human, score, COPYING_MARGIN) for score in ("copied", "verbatim")):
        level, headline = "bad", "Copies its training data"
    elif max(model.copied, model.verbatim) > 0.5:
        level, headline = "unclear", "Mostly copied, but the held-out text overlaps training too"
    elif max(model.copied - human.copied, model.verbatim - human.verbatim) > COPYING_MARGIN:
        level, headline = "unclear", "May copy more than people do"
    else:
        level, headline = "good", "Writes its own text"
    return Verdict(topic="copying", level=level, headline=headline, detail=detail)


def looping(model: Scores, human: Scores) -> Verdict:
    detail = (
        f"{model.repetition:.1%} of its four-word phrases repeat within a text"
        f" (people: {human.repetition:.1%})."
    )
    if _exceeds(model, human, "repetition", LOOPING_MARGIN):
        level, headline = "bad", "Loops"
    elif model.repetition > human.repetition + LOOPING_MARGIN:
        level, headline = "unclear", "May loop"
    else:
        level, headline = "good", "Does not loop"
    return Verdict(topic="looping", level=level, headline=headline, detail=detail)


def variety(model: Scores, human: Scores) -> Verdict:
    detail = f"Self-BLEU is {model.self_bleu:.2f} (people: {human.self_bleu:.2f}); 1 is all alike."
    if _exceeds(model, human, "self_bleu", SAMENESS_MARGIN):
        level, headline = "bad", "Its texts are much alike"
    elif model.texts < FEWEST_TEXTS or model.self_bleu > human.self_bleu + SAMENESS_MARGIN:
        level, headline = "unclear", "Unclear whether its texts vary enough"
    else:
        level, headline = "good", "Its texts vary"
    return Verdict(topic="variety", level=level, headline=headline, detail=detail)
