"""The scores in plain words. A fault is named only where the model's interval clears people's."""

from harness.evaluation.copying import SPAN_WORDS
from harness.evaluation.obedience import FEWEST_TEXTS
from harness.evaluation.results import Level, Obedience, Scores, Verdict

COPYING_MARGIN = 0.10
LOOPING_MARGIN = 0.05
SAMENESS_MARGIN = 0.20
# Shares of people's score.
CLOSE, FAR_PHRASES, FAR_BLEU = 0.75, 0.5, 0.25
# Stands in for people's BLEU where each input has one reference.
GOOD_BLEU = 40.0


def verdicts(model: Scores, human: Scores, bzip2_bits_per_byte: float) -> list[Verdict]:
    overall = quality(model, human, bzip2_bits_per_byte)
    # The likeliest answer to a task is formulaic. That is no fault if it is the right answer.
    answers_well = model.bleu is not None and overall.level == "good"
    return [
        overall,
        *(obedience(c, found, human.obedience[c]) for c, found in model.obedience.items()),
        copying(model, human, answers_well),
        looping(model, human),
        variety(model, human, answers_well),
    ]


def _exceeds(model: Scores, human: Scores, score: str, margin: float) -> bool:
    return model.intervals[score][0] > human.intervals[score][1] + margin


def _too_few_written(model: Scores) -> bool:
    return model.texts + model.extra_texts < FEWEST_TEXTS


def quality(model: Scores, human: Scores, bzip2_bits_per_byte: float) -> Verdict:
    by_text = _by_phrases if model.bleu is None else _by_references
    level, headline, detail = by_text(model, human)
    if model.bits_per_byte is not None:
        detail += (
            f" Held-out text costs it {model.bits_per_byte:.2f} bits a byte"
            f" (bzip2: {bzip2_bits_per_byte:.2f})."
        )
        if level != "good" and model.intervals["bits_per_byte"][0] > bzip2_bits_per_byte:
            level, headline = "bad", "Predicts held-out text worse than a file compressor"
        elif level == "good" and model.bleu is None and model.bits_per_byte > bzip2_bits_per_byte:
            level, headline = "unclear", "Uses people's phrases, but predicts their text badly"
    if model.length < 1:
        level, headline = "bad", "Writes next to nothing"
    return Verdict(topic="quality", level=level, headline=headline, detail=detail)


def _by_phrases(model: Scores, human: Scores) -> tuple[Level, str, str]:
    detail = (
        f"{model.phrases:.0%} of its three-word phrases occur in held-out text"
        f" (people: {human.phrases:.0%})."
    )
    (low, high), human_low = model.intervals["phrases"], human.intervals["phrases"][0]
    if model.texts >= FEWEST_TEXTS and human_low > 0:
        if low > CLOSE * human.phrases:
            return "good", "Uses the phrases that people use", detail
        if high < FAR_PHRASES * human_low:
            return "bad", "Does not write like the held-out text", detail
        if high < human_low:
            return "unclear", "Only partly writes like people", detail
    return "unclear", "Unclear whether it writes like people", detail


def _by_references(model: Scores, human: Scores) -> tuple[Level, str, str]:
    people = "" if human.bleu is None else f" (people: {human.bleu:.1f})"
    detail = f"BLEU is {model.bleu:.1f}{people} and chrF {model.chrf:.1f}."
    (low, high), target = model.intervals["bleu"], human.bleu or GOOD_BLEU
    if (model.inputs or 0) < FEWEST_TEXTS:
        return "unclear", "Too few inputs to tell whether it matches the references", detail
    if low > CLOSE * target:
        return "good", "Close to the references", detail
    if high < FAR_BLEU * target:
        return "bad", "Far from the references", detail
    return "unclear", "Partly matches the references", detail


def obedience(column: str, found: Obedience, human: Obedience) -> Verdict:
    if found.method == "judge":
        detail = (
            f"A judge finds the exact value in {found.accuracy:.0%} of its texts"
            f" (people: {human.accuracy:.0%}, chance: {found.chance:.0%})."
        )
    else:
        detail = (
            f"It finds a human text likelier under its own value than under another"
            f" {found.accuracy:.0%} of the time (chance: 50%)."
        )
    if found.doubt == "weak judge":
        detail += " The judge cannot read this column well enough, even in people's text."
        if found.verdict == "ignores":
            detail += " But changing its value makes no clear difference to the model."
    if found.doubt == "other columns":
        detail += " Other columns may explain that: this one alone makes no clear difference."
    if found.keywords_used is not None:
        detail += f" It uses {found.keywords_used:.0%} of the keywords."
    if found.texts < FEWEST_TEXTS:
        detail = f"A verdict needs {FEWEST_TEXTS} held-out texts to test; there are {found.texts}."
    wording: dict[str, tuple[Level, str]] = {
        "follows": ("good", f"Follows {column}"),
        "ignores": ("bad", f"Ignores {column}"),
        "unclear": ("unclear", f"Unclear whether it follows {column}"),
    }
    level, headline = wording[found.verdict]
    return Verdict(topic=f"obedience.{column}", level=level, headline=headline, detail=detail)


def copying(model: Scores, human: Scores, answers_well: bool) -> Verdict:
    detail = (
        f"{model.copied:.1%} of its words lie in runs of {SPAN_WORDS} or more from the training"
        f" set (people: {human.copied:.1%}), and {model.verbatim:.1%} of its texts are copied"
        f" whole (people: {human.verbatim:.1%})."
    )
    level: Level
    copies = any(_exceeds(model, human, score, COPYING_MARGIN) for score in ("copied", "verbatim"))
    if copies and answers_well:
        level, headline = "unclear", "Builds its answers from training phrases"
    elif copies:
        level, headline = "bad", "Copies its training data"
    elif max(model.copied - human.copied, model.verbatim - human.verbatim) > COPYING_MARGIN:
        level, headline = "unclear", "May copy more than people do"
    elif max(model.copied, model.verbatim) > 0.5:
        level, headline = "unclear", "Mostly copied, but so is the held-out text"
    elif _too_few_written(model):
        level, headline = "unclear", "Too few texts to tell whether it copies"
    else:
        level, headline = "good", "Writes its own text"
    return Verdict(topic="copying", level=level, headline=headline, detail=detail)


def looping(model: Scores, human: Scores) -> Verdict:
    detail = (
        f"{model.repetition:.1%} of its four-word phrases repeat within a text"
        f" (people: {human.repetition:.1%})."
    )
    level: Level
    if _exceeds(model, human, "repetition", LOOPING_MARGIN):
        level, headline = "bad", "Loops"
    elif model.repetition > human.repetition + LOOPING_MARGIN:
        level, headline = "unclear", "May loop"
    elif _too_few_written(model):
        level, headline = "unclear", "Too few texts to tell whether it loops"
    else:
        level, headline = "good", "Does not loop"
    return Verdict(topic="looping", level=level, headline=headline, detail=detail)


def variety(model: Scores, human: Scores, answers_well: bool) -> Verdict:
    detail = f"Self-BLEU is {model.self_bleu:.2f} (people: {human.self_bleu:.2f}); 1 is all alike."
    level: Level
    alike = _exceeds(model, human, "self_bleu", SAMENESS_MARGIN)
    if alike and answers_well:
        level, headline = "unclear", "Its answers are more alike than people's"
    elif alike:
        level, headline = "bad", "Its texts are much alike"
    elif model.texts < FEWEST_TEXTS or model.self_bleu > human.self_bleu + SAMENESS_MARGIN:
        level, headline = "unclear", "Unclear whether its texts vary enough"
    else:
        level, headline = "good", "Its texts vary"
    return Verdict(topic="variety", level=level, headline=headline, detail=detail)
