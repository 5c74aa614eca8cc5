"""The schema of a recipe. A decoder family adds its own `model` keys in its own file."""

from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SerializeAsAny,
    StringConstraints,
    ValidationError,
    model_validator,
)

from harness.errors import UserError, choices

Kind = Literal["text", "category", "number", "keywords", "image"]
Share = Annotated[float, Field(ge=0, lt=1)]
Automatic = Literal[
    "model.dropout",
    "model.hashed_rows",
    "train.batch_tokens",
    "train.counted_contexts",
    "train.counted_pairs",
    "train.weight_decay",
]
Word = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=60)]
Words = Annotated[
    list[Word],
    BeforeValidator(lambda words: words.split(",") if isinstance(words, str) else words),
    Field(max_length=100),
]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
    )


class DataConfig(Section):
    path: str | None = None
    """A file, folder, glob or URL. Left out, the synthetic demo corpus."""
    valid: str | None = None
    """A validation table. Left out, it is split from `data.path`."""
    shards: str | None = None
    """Where prepared shards are written or read. Left out, inside `run.dir`."""
    text: str = "text"
    """The column to learn to write."""
    conditions: dict[str, Kind] = {}
    """Column to kind: `text`, `category`, `number`, `keywords` or `image`."""
    file_column: str | None = None
    """A category that is added to the conditions. In a table without it, it is the file's name."""
    group: str | None = None
    """A column whose values never straddle training and validation."""
    encoding: str = "utf-8"
    """The encoding of text files."""
    plain_text: Literal["lines", "stream"] = "lines"
    """Whether a `.txt` file holds one text a line, or one continuous text."""
    valid_share: Annotated[float, Field(gt=0, lt=1)] = 0.03
    """The share of rows held out, up to 5,000 rows. Of a stream, its end."""
    valid_groups: PositiveInt | None = None
    """Hold out this many groups instead, but at most a fifth of them."""
    min_polar_reviews: NonNegativeInt = 0
    """Keep businesses with this many reviews of 4 or 5 `stars`, and as many of 1 or 2."""
    max_words: PositiveInt | None = None
    """Drop, and count, texts with more words."""
    clean: Literal["none", "published"] = "none"
    """`published` removes case and punctuation, and gives `words` an unknown token. Lossy."""
    placeholders: bool = False
    """Replace names, percentages, prices and numbers by placeholders. Lossy."""
    tokenizer: Literal["bpe", "chars", "words"] = "bpe"
    """What a token is. Each falls back to bytes."""
    pretrained: str | None = None
    """A Hugging Face language model, by name or folder. Its tokenizer replaces `data.tokenizer`."""
    vocab_size: Annotated[int, Field(ge=258, le=262_144)] = 4096
    """The most tokens that the vocabulary may have."""
    keyword_vectors: Literal["learned", "word2vec"] = "learned"
    """Keyword vectors are learned with the model, or fitted by gensim during preparation."""
    image_size: Annotated[int, Field(ge=16, le=1024)] = 128
    """Images are scaled to a square with this side."""
    seed: NonNegativeInt = 0
    """Seeds the split and the order of the rows in the shards."""

    @property
    def lossless(self) -> bool:
        return self.clean == "none" and not self.placeholders

    @model_validator(mode="after")
    def _columns_differ(self) -> Self:
        if self.file_column:
            self.conditions.setdefault(self.file_column, "category")
        if self.text.casefold() in map(str.casefold, self.conditions):
            raise ValueError(
                f"data.text={self.text} is also in data.conditions. Remove it from the conditions."
            )
        return self


class ModelConfig(Section):
    family: str = "transformer"
    """The decoder: a file in `harness/models/families`."""
    width: PositiveInt = 128
    """The size of embeddings and hidden states."""
    dropout: Share = 0.0
    """Dropout, wherever the family applies it."""
    context: Annotated[int, Field(ge=8)] = 512
    """Longer texts are trained and scored in windows of this many tokens."""
    tie_embeddings: bool = False
    """The output layer shares the token embeddings."""
    common_tokens: NonNegativeInt = 0
    """The output layer has this many entries, one of which leads to all rarer tokens. It halves
    that layer's work on a CPU. 0, or over half the vocabulary, is a plain softmax."""
    hashed_rows: NonNegativeInt = 0
    """Rows of an embedding of the last few tokens together, found by hashing them."""
    hashed_orders: Annotated[list[Annotated[int, Field(ge=2, le=16)]], Field(min_length=1)] = [2]
    """How many tokens each of its look-ups spans."""
    pointer: bool = False
    """Let the model copy tokens from `text` and `keywords` conditions."""
    agenda: bool = False
    """With the pointer, tell the decoder which of those tokens it has yet to write."""
    topic_bias: bool = False
    """Let the condition make words likelier directly, which keeps a text on its topic."""
    text_pooling: Literal["mean", "rnn", "bag"] = "mean"
    """How a `text` condition becomes one vector: the mean of its embeddings or of an RNN's
    states, or a sum of embeddings of its own."""
    image_backbone: str | None = None
    """A pretrained CNN on Hugging Face, kept frozen. Left out, a small CNN is trained."""


class TrainConfig(Section):
    steps: PositiveInt | None = None
    """The budget in optimizer steps. Setting one budget clears the others."""
    minutes: PositiveFloat | None = None
    """The budget in wall-clock minutes of counting and training."""
    epochs: PositiveFloat | None = None
    """The budget in passes over the data."""
    max_epochs: PositiveFloat | None = None
    """End sooner, after this many passes, so that a small table is not learned by heart. Setting
    a budget clears it."""
    automatic: list[Automatic] = []
    """Keys to fit to the data and the budget. Setting a key takes it off the list."""
    counted_pairs: NonNegativeInt = 0
    """Start the embeddings and an untied output layer from the pairs in this many tokens: those
    that the first epoch reaches last."""
    counted_contexts: NonNegativeInt = 0
    """Start the hashed table from the last this many of those. It harms a run that reaches them."""
    batch_tokens: Annotated[int, Field(ge=8)] = 4096
    """Tokens in the global batch, whatever the number of ranks."""
    micro_tokens: PositiveInt = 16_384
    """The most padded tokens that a rank computes at once. Beyond it, gradients accumulate."""
    optimizer: Literal["muon", "adamw", "adam", "rmsprop"] = "muon"
    """`muon` takes the matrices, and leaves embeddings and vectors to AdamW."""
    learning_rate: PositiveFloat = 0.004
    """The peak rate of AdamW, Adam or RMSProp."""
    embedding_rate: PositiveFloat | None = None
    """The peak rate of embeddings. Left out, `train.learning_rate`."""
    muon_rate: PositiveFloat = 0.02
    """The peak rate of Muon."""
    hashed_slowdown: NonNegativeFloat = 0.0
    """With `muon`, divide the hashed table's rate by this power of the passes that the run is on
    course for, if more than one. The table would learn repeated rows by heart."""
    betas: tuple[Share, Share] = (0.8, 0.98)
    """Adam's decay rates."""
    weight_decay: NonNegativeFloat = 0.0
    """Decoupled weight decay of matrices, for `muon` and `adamw`."""
    clip: NonNegativeFloat = 1.0
    """The largest gradient norm; 0 is none. `muon` normalises its updates and does not clip."""
    schedule: Literal["linear", "inverse_sqrt", "constant"] = "linear"
    """`linear` holds the rate for a fifth of the budget, then anneals it to zero."""
    warmup_steps: PositiveInt = 10
    """Steps until the peak rate."""
    loss: Literal["token", "text"] = "token"
    """Divide the summed loss by the global count of tokens, or of texts."""
    label_smoothing: Share = 0.0
    """The share of each target spread over the vocabulary."""
    condition_dropout: Share = 0.1
    """How often each condition is hidden, and how often all are, so that they can be left out."""
    name_dropout: Share = 0.0
    """How often the `data.group` column loses its rare words, so that unseen names work."""
    feedback: Annotated[float, Field(ge=0, le=1)] = 0.0
    """The share of input tokens replaced by the model's own samples."""
    feedback_after: Share = 0.5
    """The share of the budget that is teacher-forced before feedback starts."""
    unlikelihood: NonNegativeFloat = 0.0
    """The weight of a loss on the probability of repeating a recent token wrongly."""
    adversary_texts: Annotated[int, Field(ge=0, le=100_000)] = 0
    """After training, fit a discriminator to this many human and as many generated texts."""
    init_from: str | None = None
    """A run or an export to fine-tune. Its model, tokenizer and columns are kept."""
    seed: NonNegativeInt = 0
    """Seeds the weights, the batches and dropout."""
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    """`auto` is bf16 where the hardware has it, else fp16 on a GPU and fp32 on a CPU."""
    zero: Annotated[int, Field(ge=0, le=3)] = 0
    """0 for plain data parallel, 1 to 3 for DeepSpeed ZeRO."""
    offload: bool = False
    """Keep ZeRO's optimizer state in host memory."""
    activation_checkpointing: bool = False
    """Recompute each layer in the backward pass, to save memory."""
    compile: Literal["auto"] | bool = "auto"
    """Train the layers of a Transformer or WaveNet through `torch.compile`. `auto` does on a GPU,
    for 30 million weights or more, unless the budget is under 10 minutes or 1,000 steps."""
    checkpoint_every: PositiveInt | None = None
    """Steps between checkpoints."""
    checkpoint_minutes: PositiveFloat = 1.0
    """The longest time between checkpoints."""
    keep: PositiveInt = 3
    """How many of the newest checkpoints are kept, beside the best."""
    valid_tokens: PositiveInt = 16_384
    """Validation tokens behind the loss curve and the choice of the best checkpoint."""
    trackers: list[str] = []
    """Accelerate trackers, such as `tensorboard`."""
    spot_url: str | None = None
    """The metadata service to poll for a spot notice. Left out, nothing is polled."""
    timeout_minutes: PositiveFloat = 10.0
    """How long ranks wait for one that has gone silent."""

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if [self.steps, self.minutes, self.epochs].count(None) != 2:
            raise ValueError("Set exactly one of train.steps, train.minutes and train.epochs.")
        if self.offload and not self.zero:
            raise ValueError("train.offload=true needs ZeRO. Set train.zero to 1, 2 or 3.")
        return self


class DecodeConfig(Section):
    strategy: Literal["sample", "greedy", "beam"] = "sample"
    """How each next token is chosen."""
    beam: Annotated[int, Field(ge=1, le=1024)] = 5
    """Hypotheses kept by beam search; at least as many as the texts asked for."""
    length_penalty: NonNegativeFloat = 1.0
    """Beam search ranks finished texts by log probability over length to this power."""
    temperature: PositiveFloat = 1.0
    """Below 1, sampling favours likely tokens."""
    top_k: NonNegativeInt = 0
    """Sample among this many tokens; 0 is all."""
    top_p: Annotated[float, Field(gt=0, le=1)] = 0.9
    """Sample among the likeliest tokens that together have this probability."""
    min_p: Annotated[float, Field(ge=0, le=1)] = 0.0
    """Sample among tokens at least this likely, relative to the likeliest."""
    guidance: Annotated[float, Field(ge=0, le=100)] = 1.0
    """Above 1, push towards tokens that the condition favours. Needs `train.condition_dropout`."""
    no_repeat: NonNegativeInt | None = None
    """No run of this many tokens comes twice; 0 is off. Left out, 12 for sampling and 4 for
    greedy and beam search, and four times that for characters."""
    repetition_penalty: Annotated[float, Field(ge=1)] = 1.0
    """Multiplies the negative log probability of tokens already written."""
    diversity: NonNegativeFloat = 0.0
    """Beam search charges a hypothesis this many nats for each better sibling."""
    require: Words = []
    """Words that every text must contain."""
    ban: Words = []
    """Words that no text may contain."""
    candidates: Annotated[int, Field(ge=1, le=64)] = 1
    """Write this many texts for each one asked for, and keep the best."""
    generic_penalty: NonNegativeFloat = 1.0
    """Candidates rank by likelihood with the condition, less this much of that without."""
    adversary: NonNegativeFloat = 0.0
    """The weight of the discriminator in that ranking. Needs `train.adversary_texts`."""
    precision: Literal["auto", "fp32", "bf16", "int8"] = "auto"
    """For writing and scoring. `int8` rounds the weights on an x86 CPU, and computes in bf16
    where the hardware has it. `auto` is `int8` above 5 million weights, unless the model trains
    in fp32, and `fp32` otherwise."""
    min_tokens: NonNegativeInt = 1
    """The text may not end sooner."""
    max_tokens: Annotated[int, Field(ge=1, le=100_000)] = 300
    """The text is cut here."""
    batch_size: PositiveInt = 64
    """Texts, or beam searches, decoded at once."""
    polish: bool = False
    """Repair capitals and spacing, as a subject line needs."""
    fill: dict[str, str] = {}
    """Values for placeholders, such as `{first_name: Ada}`."""

    @model_validator(mode="after")
    def _lengths_fit(self) -> Self:
        if self.min_tokens > self.max_tokens:
            raise ValueError(
                f"decode.min_tokens={self.min_tokens} is above decode.max_tokens="
                f"{self.max_tokens}. Raise decode.max_tokens."
            )
        if both := {*map(str.casefold, self.require)} & {*map(str.casefold, self.ban)}:
            raise ValueError(f"{both.pop()} is in decode.require and decode.ban. Remove one.")
        return self


class EvaluateConfig(Section):
    inline: bool = True
    """`false` leaves evaluation to a separate worker."""
    prompts: list[dict[str, str]] = []
    """Conditions whose samples the report shows."""
    samples: PositiveInt = 200
    """How many generated texts are scored."""
    max_bytes: PositiveInt | None = None
    """Score the likelihood of at most this much validation text."""
    copy_bytes: PositiveInt = 100_000_000
    """Look for copied spans in at most this much training text."""
    references: bool = False
    """Rows with equal conditions are the references of one input, for BLEU and chrF."""
    lowercase: bool = False
    """BLEU ignores case."""
    tokenize: Literal["13a", "none", "intl", "char", "zh"] = "13a"
    """sacrebleu's tokenizer."""


class RunConfig(Section):
    dir: str | None = None
    """Where checkpoints, metrics and reports go. Left out, `runs/RECIPE-DATA`."""


class Recipe(Section):
    name: str
    description: str = ""
    data: DataConfig
    model: SerializeAsAny[ModelConfig]
    train: TrainConfig
    decode: DecodeConfig
    evaluate: EvaluateConfig
    run: RunConfig

    def check(self) -> None:
        """Refuse settings of different sections that cannot work together."""
        if self.decode.adversary:
            raise UserError(
                "No discriminator exists in training. Give decode.adversary to generate."
            )
        if self.model.family in ("pretrained", "ngram"):
            for key in ("feedback", "unlikelihood"):
                if getattr(self.train, key):
                    raise UserError(f"model.family={self.model.family} needs train.{key}=0.")


S = TypeVar("S", bound=Section)


def validate(schema: type[S], values: dict[str, Any], section: str) -> S:
    """Build one section of a recipe, or say which key is wrong and what it takes."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, [section, *first["loc"]]))
        if first["type"] == "extra_forbidden":
            known = [f"{section}.{name}" for name in schema.model_fields]
            raise UserError(f"Unknown key {key}. {choices(key, known)}") from None
        if not first["loc"]:
            raise UserError(first["msg"].removeprefix("Value error, ")) from None
        raise UserError(f"{key}={first['input']} is not valid. {first['msg']}.") from None
