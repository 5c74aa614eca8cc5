"""The stage after training that teaches the discriminator."""

import itertools

from harness import bundle, discriminator
from harness.data import keywords
from harness.data.shards import Shards


def train_adversary(run: str, count: int) -> None:
    writer = bundle.load(run)
    rows = list(itertools.islice(Shards(writer.folder.shards_url).rows("train"), count))
    drawn = [name for name, column in writer.schema.columns.items() if column.drawn]
    prompts = [row.conditions | dict.fromkeys(drawn, keywords.draw(row.text)) for row in rows]
    written = writer.generate(prompts, strategy="sample", candidates=1, adversary=0, fill={})
    human = [writer.display(row.text) for row in rows]
    discriminator.fit(writer.folder, human, [found.text for found in written])
