"""A seeded, synthetic review corpus. It shows the product working, and measures nothing."""

import random
from collections.abc import Iterator

VERSION = "synthetic-demo-1"
ROWS = 12_000

_OWNERS = "Ada Bob Carla Dev Elena Farid Gus Hana Ivan Jo Kofi Lena Mateo Nia Omar Pia".split()
_EPITHETS = "Golden Grand Little Royal Rustic Sunny Corner Harbor Maple Lucky Old Blue".split()
_PLACES = "Lisbon Denver Oslo Kyoto Austin Dublin Vienna Quebec Naples Memphis".split()
_VENUES = {
    ("BBQ", "Smokehouse", "Grill"): ["brisket", "pulled pork", "cornbread", "rib platter", "slaw"],
    ("Pizza", "Pizzeria", "Trattoria"): ["pizza", "crust", "garlic bread", "lasagna", "tiramisu"],
    ("Hotel", "Inn", "Suites"): ["room", "bed", "lobby", "pool", "shower", "view"],
    ("Cafe", "Coffee", "Bakery"): ["latte", "croissant", "espresso", "carrot cake", "sourdough"],
    ("Taco", "Cantina", "Taqueria"): ["burrito", "salsa", "fish taco", "guacamole", "quesadilla"],
}
_QUALITIES = [
    ["awful", "dreadful", "a disgrace", "the worst I have had"],
    ["disappointing", "below par", "not worth the price", "rather poor"],
    ["okay", "average", "fine but forgettable", "decent enough"],
    ["good", "very nice", "better than expected", "a real treat"],
    ["superb", "wonderful", "perfect", "the best in town"],
]
_STAFF = ["rude", "slow", "polite", "friendly", "delightful"]
_VERDICTS = [
    ["Never again.", "Stay away!", "I want my money back."],
    ["I doubt we will return.", "You can do better nearby.", "What a shame."],
    ["It will do in a pinch.", "Nothing special.", "I might give it another try."],
    ["We will be back.", "Worth a visit.", "A solid choice."],
    ["Highly recommended!", "I cannot wait to return!", "Five stars, easily."],
]
_OPENINGS = ["We went to {name} {when}.", "I tried {name} {when}.", "My family came here {when}."]
_WHEN = ["last week", "on Friday", "for a birthday", "after a long drive", "on a rainy day"]
_REMARKS = ["The {0} was {1}.", "I thought the {0} was {1}.", "Honestly, the {0} is {1}."]


def reviews(seed: int) -> Iterator[dict[str, str]]:
    rng = random.Random(seed)
    pick = rng.choice
    for _ in range(ROWS):
        kinds, things = pick(list(_VENUES.items()))
        kind, epithet = pick(kinds), pick(_EPITHETS)
        # Rare words teach the model to copy any name, and not only to recall these.
        syllables = (pick("bcdfghklmnprstvz") + pick("aeiou") for _ in range(rng.randint(2, 4)))
        invented = "".join(syllables).title() + pick(["", "s", "st", "us", "n", "r"])
        name = pick(
            [
                f"{pick(_OWNERS)}'s {epithet} {kind}",
                f"{epithet} {pick(_PLACES)} {kind}",
                f"{pick(_OWNERS)}'s {invented} {kind}",
                f"{epithet} {invented} {kind}",
                f"{kind} {pick(['Palace', 'House', 'Garden', 'Central'])}",
            ]
        )
        mood = rng.randrange(5)
        remarks = [
            pick(_REMARKS).format(thing, pick(_QUALITIES[mood]))
            for thing in rng.sample(things, rng.randint(1, 3))
        ]
        if rng.random() < 0.6:
            remarks.append(f"The staff were {_STAFF[mood]}.")
        opening = pick(_OPENINGS).format(name=name, when=pick(_WHEN))
        text = " ".join([opening, *remarks, pick(_VERDICTS[mood])])
        yield {"name": name, "stars": str(mood + 1), "text": text}
