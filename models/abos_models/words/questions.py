"""What the teacher is asked about each crop, and how its answers become a soft label for each term.

A question is a multiple choice: a softmax over captions. A term's label is the summed probability of its captions.

Axes: N crops, B bands, C captions, T terms, E SigLIP's embedding size.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from abos_models.pictures import Floats, unit
from abos_models.words import vocabulary
from abos_models.words.teacher import BANDS

SHARPNESS = 200  # from a cosine to a logit. SigLIP's own 117 leaves too much probability on wrong captions
WEARING, WITH = "a photo of a person wearing {}", "a photo of a person {}"


@dataclass(frozen=True)
class Question:
    band: str
    templates: Sequence[str]  # a caption's embedding is the mean over these
    answers: dict[str, str]  # each caption, and the terms that it implies, with commas between them
    prefix: str = ""  # of those terms
    given: str | None = None  # a term without which the question has no answer, as with the colour of a hat


COLOURS = {colour.name: colour.name for colour in vocabulary.COLOURS} | {"light blue": "blue"}
SHADES = dict.fromkeys(COLOURS, "")
SHADES |= dict.fromkeys(("black", "navy blue", "dark grey", "dark green", "dark red", "dark brown"), "dark")
SHADES |= dict.fromkeys(("white", "beige", "light blue", "light grey"), "light")
# SigLIP prefers a caption that names the right colour to one that says "plain".
PATTERNS = dict.fromkeys(("plain", "solid colour", "black", "white", "grey", "blue", "red", "green"), "plain")
PATTERNS |= {"striped": "striped", "plaid": "checked", "checkered": "checked", "floral": "floral"}
PATTERNS |= {"camouflage": "camouflage", "graphic print": "printed"}


def _worn(*garments: str) -> list[str]:
    return [WEARING.format(garment) for garment in garments]


def _colour_questions(answers: dict[str, str]) -> list[Question]:
    return [
        Question("upper", _worn("a {} top", "a {} t-shirt", "a {} jacket"), answers, "upper "),
        Question("lower", _worn("{} trousers", "{} shorts", "a {} skirt"), answers, "lower "),
        Question("head", _worn("a {} hat", "a {} cap"), answers, "head ", "hat"),
        Question("feet", _worn("{} shoes"), answers, "feet "),
        Question("hands", [*_worn("a {} backpack"), WITH.format("carrying a {} bag")], answers, "bag ", "bag"),
    ]


QUESTIONS = (
    *_colour_questions(COLOURS),
    *_colour_questions(SHADES),
    Question("upper", _worn("a {} top", "a {} shirt"), PATTERNS, "upper "),
    Question("lower", _worn("{} trousers", "a {} skirt"), PATTERNS, "lower "),
    Question(
        "upper",
        [WEARING],
        {
            "a t-shirt": "t-shirt,short sleeves",
            "a short-sleeved top": "short sleeves",
            "a polo shirt": "t-shirt,short sleeves",
            "a short-sleeved button-up shirt": "button-up shirt,short sleeves",
            "a long-sleeved button-up shirt": "button-up shirt,long sleeves",
            "a long-sleeved top": "long sleeves",
            "a sleeveless tank top": "sleeveless top",
            "a sweater": "jumper,long sleeves",
            "a hoodie": "hoodie,long sleeves",
            "a jacket": "jacket,long sleeves",
            "a puffer jacket": "jacket,coat,long sleeves",
            "a long coat": "coat,long sleeves",
            "a suit jacket": "suit,jacket,long sleeves",
            "a high-visibility safety vest": "high-visibility vest",
        },
    ),
    Question(
        "lower",
        [WEARING],
        {
            "long trousers": "trousers",
            "long pants": "trousers",
            "jeans": "jeans,trousers",
            "leggings": "leggings,trousers",
            "shorts": "shorts",
            "knee-length shorts": "shorts",
            "a skirt": "skirt",
            "a dress": "dress,skirt",
        },
    ),
    Question("feet", [WEARING], {"trainers": "trainers", "boots": "boots", "sandals": "sandals", "leather shoes": ""}),
    Question(
        "head",
        [WITH],
        {
            "wearing a hat": "hat",
            "wearing a baseball cap": "cap,hat",
            "wearing a beanie": "beanie,hat",
            "wearing a helmet": "helmet,hat",
            "with a hood up": "hood",
            "wearing no hat": "",
            "wearing clothes": "",
            "with dark hair": "",
            "with fair hair": "",
            "seen from behind": "",
        },
    ),
    Question("upper", [WEARING], {"a backpack": "backpack", "no bag": "", "clothes": "", "a shoulder bag": ""}),
    Question(
        "hands",
        [WITH],
        {
            "wearing a backpack": "bag",
            "carrying a handbag": "handbag,bag",
            "wearing a shoulder bag": "shoulder bag,bag",
            "carrying a plastic shopping bag": "shopping bag,bag",
            "pulling a suitcase": "suitcase,bag",
            "wearing no bag": "",
            "wearing clothes": "",
            "walking with empty hands": "",
            "walking down a street": "",
            "on a security camera": "",
        },
    ),
    Question(
        "whole",
        [WITH],
        {
            "holding an umbrella": "umbrella",
            "carrying a box": "box",
            "riding a bicycle": "bicycle",
            "riding a motorcycle": "motorcycle",
            "riding a skateboard": "skateboard",
            "pushing a stroller": "pushchair",
            "pushing a shopping cart": "trolley",
        }
        | dict.fromkeys(("walking", "walking down a street", "standing", "sitting", "playing sport", "skiing"), "")
        | dict.fromkeys(("carrying a bag", "wearing clothes", "on a security camera", "seen from behind"), ""),
    ),
)


@dataclass(frozen=True)
class Labels:
    terms: list[str]
    bands: list[str]  # from which each term's label was read
    values: Floats  # [N, T] probabilities
    weights: Floats  # [N, T] how far each question applies to each crop


def labels_of(pictures: Floats, embed_texts: Callable[[list[str]], Floats]) -> Labels:
    """`pictures` [N, B, E] are the teacher's embeddings of the crops."""
    values, asked = dict[str, Floats](), dict[str, Question]()
    for question in QUESTIONS:
        texts = embed_texts([template.format(x) for x in question.answers for template in question.templates])
        captions = unit(texts.reshape(len(question.answers), len(question.templates), -1).mean(1))
        chances = softmax(SHARPNESS * pictures[:, list(BANDS).index(question.band)] @ captions.T, axis=1)  # [N, C]
        for implied, chance in zip(question.answers.values(), chances.T, strict=True):
            for term in (question.prefix + name for name in implied.split(",") if name):
                values[term], asked[term] = values.get(term, 0) + chance, question
    weights = [values[x.given] if x.given else np.ones(len(pictures), np.float32) for x in asked.values()]
    return Labels(list(values), [x.band for x in asked.values()], np.stack([*values.values()], 1), np.stack(weights, 1))
