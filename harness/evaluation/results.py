"""What an evaluation finds, as it is stored and printed."""

from typing import Literal

from pydantic import BaseModel

from harness.data.rows import Conditions

Interval = tuple[float, float]
Level = Literal["good", "bad", "unclear"]
Compliance = Literal["follows", "ignores", "unclear"]


class Obedience(BaseModel):
    method: Literal["judge", "likelihood"]
    texts: int
    accuracy: float
    accuracy_interval: Interval | None = None  # 95%
    chance: float
    lift: Interval  # 99%; 0 is chance and 1 is perfect
    verdict: Compliance
    judge_accuracy: float | None = None  # on the whole pool of held-out texts
    judge_texts: int | None = None
    doubt: Literal["weak judge", "other columns"] | None = None  # why not to trust the judge
    keywords_used: float | None = None
    texts_with_keyword: float | None = None


class ReferenceScores(BaseModel):
    bleu: float | None = None
    chrf: float | None = None
    inputs: int | None = None
    signatures: dict[str, str] = {}
    intervals: dict[str, Interval] = {}  # 95%, by the score's name


class Scores(ReferenceScores):
    """One writer's scores: the model's, or those of the people who wrote the held-out text."""

    texts: int
    extra_texts: int = 0  # more, for the scores that need no human counterpart
    bleu5: float
    precisions: list[float]
    phrases: float = 0.0  # the third precision
    pool_size: int
    repetition: float
    self_bleu: float
    distinct_1: float
    distinct_2: float
    distinct_3: float
    length: float
    copied: float
    verbatim: float
    obedience: dict[str, Obedience]
    bits_per_byte: float | None = None
    perplexity: float | None = None


class Sample(BaseModel):
    conditions: Conditions
    text: str
    copied_spans: list[tuple[int, int]]


class Prompt(BaseModel):
    """What one checkpoint wrote for a fixed prompt."""

    conditions: Conditions
    sample: Sample
    beam: Sample


class Verdict(BaseModel):
    topic: str
    level: Level
    headline: str
    detail: str


class Coverage(BaseModel):
    """The data behind the scores."""

    file: str | None  # None for the run's own validation rows
    fingerprint: str
    rows: int
    rows_scored: int
    bytes_scored: int
    bzip2_bits_per_byte: float
    pool_column: str | None
    training_rows: int
    training_rows_searched: int


class Result(BaseModel):
    step: int
    report: str = ""
    synthetic: bool
    settings: str  # a digest of the settings that the scores depend on
    seconds: float
    data: Coverage
    model: Scores
    human: Scores
    prompts: list[Prompt]
    most_copied: list[Sample]
    verdicts: list[Verdict] = []
