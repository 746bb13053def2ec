"""The vocabulary of search by words, its parser, and the arithmetic of its score."""

import random

import numpy as np
import pytest

from abos_models.errors import AbosError
from abos_models.words import vocabulary as words
from abos_models.words.description import LONGEST, parse
from abos_models.words.vectors import WordVectors, word_vectors


@pytest.mark.parametrize(
    ("said", "understood"),
    [
        ("Red jacket, black trousers, a backpack.", "red jacket, black trousers, backpack"),
        ("someone in a gray hoody and blue jeans with no hat", "grey hoodie, blue jeans, no hat"),
        ("navy-blue overcoats & white sneakers", "navy coat, white trainers"),
        ("T SHIRT; rucksacks; dresses", "t-shirt, backpack, dress"),
        ("checkered shirt chequered pants", "checked top, checked trousers"),
        ("not wearing a hat and carrying a box", "no hat, box"),
        ("black and white striped top", "black white striped top"),
        ("red or orange coat", "red or orange coat"),
        ("black jacket or coat", "black jacket or black coat"),
        ("jacket red, trousers black", "red jacket, black trousers"),
        ("top in red and jeans in blue", "red top, blue jeans"),
        ("blue jacket with stripes and a backpack", "blue striped jacket, backpack"),
        ("no long-sleeved white top", "no white top with long sleeves"),
        ("short sleeves, shorts", "short sleeves, shorts"),  # although "short" is refused
        ("hat, hat", "hat"),
    ],
)
def test_a_description_is_understood(said, understood):
    assert str(parse(said)) == understood


def test_a_colour_binds_to_the_part_that_its_garment_covers():
    assert parse("red top, blue jeans").terms == ["upper red", "lower blue", "jeans"]
    assert parse("blue top, red jeans").terms == ["upper blue", "lower red", "jeans"]
    assert parse("maroon dress").terms == ["upper red", "lower red", "upper dark", "lower dark", "dress"]
    assert parse("red cap, white shoes, blue bag").terms == ["head red", "cap", "feet white", "bag blue", "bag"]


@pytest.mark.parametrize(
    ("said", "reason"),
    [
        ("teenagers in red tops", '"teenagers" is refused: abos does not search by age'),
        ("Woman's red coat", "by gender"),
        ("a black person in a red top", "by ethnicity"),
        ("dark-skinned, red top", "by ethnicity"),
        ("blue hijab", "by religion"),
        ("short, red top", "by the body"),
        ("red hair", "by the body"),
        ("sunglasses", "too small"),
        ("red jaket", '"jaket" is not a word that abos knows (nearest: jacket'),
        ("red top, 日本", "nearest: "),
        ("red", "say what is red"),
        ("jacket red trousers black", "say what is black"),
        ("red umbrella", 'cannot tell "red" of "umbrella"'),
        ("striped hat", 'cannot tell "striped" of "hat"'),
        ("top", "does not tell people apart"),
        ("hat or no hat", '"or" goes between'),
        ("red top, no", '"no" goes before'),
        (" , a person", "say what the person wears"),
        ("red or blue " * 30 + "top", "alternatives"),
        ("x" * (LONGEST + 1), "at most"),
    ],
)
def test_what_cannot_be_used_is_refused_with_the_reason(said, reason):
    with pytest.raises(AbosError) as refusal:
        parse(said)
    assert reason in str(refusal.value)


def test_every_spelling_means_its_word_and_every_refused_word_is_refused():
    for word in words.WORDS:
        form = "{} top" if isinstance(word, words.Quality) else "red {}" if word.parts else "{}"
        assert {str(parse(form.format(spelling))) for spelling in words.spellings(word)} == {form.format(word.name)}
    for reason, refused in words.REFUSED.items():
        for word in refused:
            with pytest.raises(AbosError, match=reason):
                parse(f"red top, {word}")


def test_the_shipped_vectors_are_just_those_that_the_words_need():
    needed = {term for item in words.ITEMS for term in item.terms}
    needed |= {f"{part} {term}" for quality in words.QUALITIES for part in quality.parts for term in quality.terms}
    assert needed == set(word_vectors().terms) >= {*words.WEAK, *words.VAGUE}


def test_any_string_of_words_is_refused_or_scored_with_none_dropped():
    rng, embeddings = random.Random(0), np.random.default_rng(0).normal(0, 1 / 16, (4, 256)).astype(np.float32)
    choices, scored = [*words.ITEMS[::2], *words.QUALITIES, *[",", "and", "or", "no", "with", "a"] * 3], 0
    for _ in range(3000):
        chosen = rng.choices(choices, k=rng.randint(1, 6))
        try:
            description = parse(" the ".join(getattr(word, "name", word) for word in chosen))
        except AbosError:
            continue
        assert all(word.name in str(description) for word in chosen if not isinstance(word, str))
        assert ("no" in chosen) == any(clause.negated for clause in description.clauses)
        similarities = word_vectors().only(description.terms).similarities(description, embeddings)
        assert ((similarities > 0) & (similarities <= 1)).all()
        scored += 1
    assert scored > 300


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ("hat", 0.8),
        ("no hat", 0.2),
        ("hat, bag", (0.8 * 0.5) ** 0.5),
        ("hat or bag", 0.9),
        ("no hat or bag", 0.1),
        ("red hat", 0.8 * 0.25),
    ],
)
def test_the_score_of_clauses(said, expected):
    zeros = np.zeros(3, np.float32)
    vectors = WordVectors(["hat", "bag", "head red"], np.eye(3, dtype=np.float32), zeros, zeros)
    logits = np.log([[4, 1, 1 / 3]], dtype=np.float32)
    assert vectors.similarities(parse(said), logits) == pytest.approx([expected])
