"""The closed vocabulary of search by words, and the words that are refused. It imports nothing heavy.

A *term* is what has a vector, such as `backpack` or `upper red`. A word stands for one or more terms.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

PARTS = "upper", "lower", "head", "feet", "bag"  # of a person, each with a colour of its own
UPPER, LOWER, BOTH = ("upper",), ("lower",), ("upper", "lower")


@dataclass(frozen=True)
class Item:
    """Something that is worn, carried, pushed or ridden."""

    name: str
    kind: str
    parts: tuple[str, ...]  # of a person, to which its colour and pattern bind
    terms: tuple[str, ...]  # none, if everyone has one
    synonyms: tuple[str, ...]


@dataclass(frozen=True)
class Quality:
    """A colour, a shade or a pattern. With the part `upper`, the term `red` becomes `upper red`."""

    name: str
    kind: str
    terms: tuple[str, ...]
    synonyms: tuple[str, ...]
    parts: tuple[str, ...]  # that can have it


def _split(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))


def _items(kind: str, parts: tuple[str, ...], *rows: str, terms: str | None = None) -> list[Item]:
    """Each row is a name and then its synonyms. The name is its term too, unless `terms` is given."""
    return [
        Item(name, kind, parts, (name,) if terms is None else _split(terms), tuple(synonyms))
        for name, *synonyms in map(_split, rows)
    ]


def _qualities(kind: str, *rows: str, terms: str | None = None, parts: tuple[str, ...] = PARTS) -> list[Quality]:
    return [Quality(x.name, kind, x.terms, x.synonyms, parts) for x in _items(kind, (), *rows, terms=terms)]


ITEMS = (
    *_items("tops", UPPER, "top, shirt, blouse, upper clothes", terms=""),
    *_items(
        "tops",
        UPPER,
        "t-shirt, tshirt, tee, tee shirt, polo, polo shirt",
        "button-up shirt, button-down shirt, dress shirt, collared shirt",
        "sleeveless top, tank top, singlet, vest top, sleeveless",
        "jumper, sweater, pullover, sweatshirt, cardigan, fleece, jersey",
        "hoodie, hoody, hooded top, hooded sweatshirt",
        "jacket, anorak, windbreaker, blazer, puffer, puffer jacket, bomber jacket, rain jacket",
        "coat, long coat, overcoat, raincoat, parka, trench coat, winter coat",
        "high-visibility vest, hi-vis, hi-viz, high-vis, hi-vis vest, high-vis vest, hi-vis jacket, safety vest",
        "long sleeves, long sleeve, long-sleeved",
        "short sleeves, short sleeve, short-sleeved",
    ),
    *_items("lower garments", LOWER, "bottoms, lower clothes", terms=""),
    *_items(
        "lower garments",
        LOWER,
        "trousers, pants, long trousers, long pants, slacks, chinos, joggers, sweatpants, tracksuit bottoms",
        "jeans, denims, denim jeans, skinny jeans",
        "leggings, tights",
        "shorts, short trousers, short pants",
        "skirt, miniskirt, short skirt, long skirt",
    ),
    *_items("whole outfits", BOTH, "clothes, clothing, outfit", terms=""),
    *_items("whole outfits", BOTH, "dress, frock, gown", "suit, business suit"),
    *_items("footwear", ("feet",), "shoes, shoe, footwear", terms=""),
    *_items("footwear", ("feet",), "trainers, sneakers, running shoes", "boots", "sandals, flip-flops"),
    *_items(
        "headwear",
        ("head",),
        "hat, headwear, sun hat",
        "cap, baseball cap",
        "beanie, woolly hat, wooly hat, knit cap, bobble hat",
        "helmet, hard hat, crash helmet",
        "hood, hood up, hooded",
    ),
    *_items(
        "bags",
        ("bag",),
        "bag",
        "backpack, back pack, rucksack, knapsack, school bag, schoolbag",
        "handbag, hand bag, purse",
        "shoulder bag, satchel, messenger bag, crossbody bag",
        "shopping bag, carrier bag, plastic bag, tote, tote bag",
        "suitcase, luggage, trolley case",
    ),
    *_items(
        "carried, pushed or ridden",
        (),
        "umbrella, parasol, brolly",
        "box, parcel, package, carton",
        "bicycle, bike, cycle, cyclist, cycling",
        "motorcycle, motorbike, moped, motor scooter, motorcyclist",
        "skateboard",
        "pushchair, pram, stroller, buggy, buggies",
        "trolley, cart, shopping trolley, shopping cart",
    ),
)
COLOURS = _qualities(
    "colours",
    "black",
    "grey, gray, silver",
    "white",
    "red, scarlet, crimson",
    "orange",
    "yellow, gold, mustard",
    "green, olive, lime",
    "blue, turquoise, teal",
    "purple, violet, lilac, mauve",
    "pink, magenta",
    "brown",
    "beige, khaki, tan, cream, camel",
)
QUALITIES = (
    *COLOURS,
    *_qualities("colours", "navy, navy blue", terms="blue, dark"),
    *_qualities("colours", "maroon, burgundy", terms="red, dark"),
    *_qualities("colours", "charcoal", terms="grey, dark"),
    *_qualities("shades", "dark", "light, pale"),
    *_qualities(
        "patterns",
        "plain, solid",
        "striped, stripe, stripy, stripey",
        "checked, check, chequered, checkered, plaid, tartan, gingham",
        "floral, flowery, flowered, flower",
        "camouflage, camo, camouflaged",
        "printed, print, logo, graphic",
        parts=BOTH,
    ),
)
WORDS: tuple[Item | Quality, ...] = (*QUALITIES, *ITEMS)
# The teacher found few true examples of these, or they lie mostly outside a person's box. Results come with a warning.
WEAK = _split("pushchair, trolley, suitcase, skateboard, box, shopping bag, beanie, hood, hoodie, boots")
# Witnesses and cameras both confuse these kinds of top, so one counts for less than its colour.
VAGUE = _split("t-shirt, button-up shirt, jumper, hoodie, jacket, coat")
ATTRIBUTIVE = "long sleeves", "short sleeves", "sleeveless top", "hood"  # before a top, they describe it
NEGATIONS = _split("no, not, without")
# They carry no meaning of their own, so that a description can be a sentence.
FILLERS = _split(
    "a, an, the, some, of, all, is, was, who, had, has, on, person, people, someone, somebody, pair, colour, color, "
    "coloured, colored, pattern, dressed"
)
CONJUNCTIONS = _split(
    "and, with, in, but, plus, over, under, wearing, wears, wore, carrying, holding, pushing, pulling, riding"
)

_NOT_SEARCHED = "abos does not search by {}, which it cannot tell, and which would single out a group of people"
REFUSED = {
    _NOT_SEARCHED.format("age"): _split(
        "age, aged, old, older, young, younger, elderly, senior, pensioner, adult, middle-aged, teen, teenage, "
        "teenager, youth, youngster, adolescent, juvenile, minor, child, children, kid, toddler, baby, babies, "
        "infant, year, twenties, thirties, forties, fifties, sixties, seventies"
    ),
    _NOT_SEARCHED.format("gender"): _split(
        "gender, sex, man, men, woman, women, male, female, boy, girl, lady, ladies, gentleman, gentlemen, guy, "
        "bloke, lad, he, she, his, her, him, masculine, feminine, trans, transgender, non-binary, mother, father"
    ),
    _NOT_SEARCHED.format("ethnicity"): _split(
        "race, ethnic, ethnicity, asian, african, caucasian, european, hispanic, latino, latina, arab, arabic, "
        "indian, chinese, middle eastern, roma, indigenous, mixed-race, foreign, foreigner, immigrant, skin, skinned, "
        "complexion, black person, white person, brown person, dark person, black people, white people, brown people, "
        "person of colour, person of color"
    ),
    _NOT_SEARCHED.format("religion or its dress"): _split(
        "religion, religious, muslim, islamic, christian, catholic, jew, jewish, orthodox, hindu, sikh, buddhist, "
        "nun, monk, priest, hijab, niqab, burqa, burka, abaya, veil, headscarf, headscarves, head scarf, turban, "
        "kippah, yarmulke, skullcap, crucifix, cassock"
    ),
    "abos does not search by the body or the face, but by what is worn and carried": _split(
        "body, build, height, weight, tall, short, fat, thin, slim, skinny, slender, heavy, stocky, obese, "
        "overweight, muscular, athletic, pregnant, disabled, limp, limping, hair, haired, long hair, bald, blond, "
        "blonde, brunette, ginger, redhead, ponytail, dreadlocks, afro, beard, bearded, moustache, mustache, face, "
        "eye, tattoo, tattooed, scar"
    ),
    "abos was shown too few to tell": _split("wheelchair, crutch, walking stick, cane, dog, scooter, uniform"),
    "abos cannot tell sizes": _split("small, large, big, little"),
    "it is too small for abos to tell": _split(
        "glasses, sunglasses, spectacles, mask, face mask, phone, watch, glove, sock, belt, tie, scarf, scarves, "
        "headphones, jewellery, jewelry, necklace, cigarette, bottle, cup, knife, knives, gun, weapon"
    ),
}


def spellings(word: Item | Quality) -> tuple[str, ...]:
    return word.name, *word.synonyms


def needs_colour(term: str) -> bool:
    """Whether grey footage cannot show it. There, a grey top may be of any colour."""
    return term.partition(" ")[2] in {colour.name for colour in COLOURS} - {"black", "white"}


def warnings_for(terms: Sequence[str]) -> list[str]:
    """What a reader should know about the terms that are told poorly."""
    weak, parts = ", ".join(filter(WEAK.__contains__, terms)), {term.rpartition(" ")[0] for term in terms}
    warnings = {
        f"These are told poorly, so lean on the other words: {weak}.": weak,
        "The colour of a hat or a bag is often confused with that of the top.": parts & {"head", "bag"},
    }
    return [warning for warning, holds in warnings.items() if holds]


@cache
def vocabulary() -> dict[str, dict[str, tuple[str, ...]]]:
    """For each kind of word, each word with its synonyms."""
    kinds: dict[str, dict[str, tuple[str, ...]]] = {}
    for word in WORDS:
        kinds.setdefault(word.kind, {})[word.name] = word.synonyms
    return kinds
