"""Parsing a witness's description, such as "red jacket, dark trousers, no hat". It imports nothing heavy."""

import difflib
import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby, islice, product

from abos_models.errors import AbosError
from abos_models.words import vocabulary as words
from abos_models.words.vocabulary import Item, Quality, spellings

LONGEST = 500  # characters
MOST_ALTERNATIVES = 16  # that the "or"s of a description may give
MOST_FAULTS = 5  # that one refusal names
TOO_MANY = f'the "or"s give over {MOST_ALTERNATIVES} alternatives; give fewer'
SEE = "`abos search --vocabulary` lists the words"

Token = Item | Quality | str  # a string is one of ",", "and", "or" and "no"


@dataclass(frozen=True)
class Clause:
    """It holds if all the terms of any one alternative hold; or, if it is negated, if none does."""

    text: str  # as it was understood
    alternatives: tuple[tuple[str, ...], ...]
    negated: bool = False


@dataclass(frozen=True)
class Description:
    clauses: tuple[Clause, ...]  # all of which are to hold

    def __str__(self) -> str:
        return ", ".join(clause.text for clause in self.clauses)

    @property
    def terms(self) -> list[str]:
        return list(dict.fromkeys(term for x in self.clauses for terms in x.alternatives for term in terms))

    def readings(self) -> Iterator["Description"]:
        """A description for each way of choosing among the alternatives that are to hold."""
        choices = (
            [clause] if clause.negated else [replace(clause, alternatives=(x,)) for x in clause.alternatives]
            for clause in self.clauses
        )
        return map(Description, product(*choices))


@dataclass(frozen=True)
class _Refusal:
    reason: str


def _pieces(text: str) -> tuple[str, ...]:
    """Words and commas. Hyphens count as spaces, so that "t-shirt" and "t shirt" are alike."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("&", " and ").replace("/", " or ")
    return tuple(re.findall(r"[^\s,\-\u2010-\u2015]+|,", re.sub(r"[;.+\n]", ",", re.sub(r"['\u2019]s\b", "", text))))


@cache
def _lexicon() -> dict[tuple[str, ...], Token | _Refusal | None]:
    nouns: dict[str, Token | _Refusal | None] = {}
    nouns |= {word: _Refusal(reason) for reason, refused in words.REFUSED.items() for word in refused}
    nouns |= {spelling: word for word in words.WORDS for spelling in spellings(word)}
    plurals = {word + ("es" if word.endswith(("s", "x", "ch")) else "s"): meaning for word, meaning in nouns.items()}
    grammar = {",": ",", "or": "or", "nor": "or"} | dict.fromkeys(words.CONJUNCTIONS, "and")
    grammar |= dict.fromkeys(words.NEGATIONS, "no")
    return {_pieces(word): x for word, x in (plurals | nouns | grammar | dict.fromkeys(words.FILLERS)).items()}


def _nearest(word: str) -> str:
    known = [spelling for each in words.WORDS for spelling in spellings(each)]
    return ", ".join(difflib.get_close_matches(word, known, 3, 0.6) or difflib.get_close_matches(word, known, 3, 0))


def _tokens(text: str) -> list[Token]:
    """The longest known phrase wins, so "short sleeves" is taken although "short" is refused."""
    pieces, lexicon, tokens, faults = _pieces(text), _lexicon(), list[Token](), list[str]()
    while pieces:
        phrase = next((pieces[:count] for count in (3, 2) if pieces[:count] in lexicon), pieces[:1])
        pieces, said = pieces[len(phrase) :], " ".join(phrase)
        if phrase not in lexicon:
            faults.append(f'"{said}" is not a word that abos knows (nearest: {_nearest(said)})')
        elif isinstance(meaning := lexicon[phrase], _Refusal):
            faults.append(f'"{said}" is refused: {meaning.reason}')
        elif meaning:
            tokens.append(meaning)
    if faults:
        raise AbosError(f"{'; '.join(list(dict.fromkeys(faults))[:MOST_FAULTS])}. {SEE}")
    return tokens


@dataclass
class _Phrase:
    """An item and its qualities. Of each inner list of qualities, one has to hold."""

    item: Item
    qualities: list[list[Quality]]
    attributes: list[Item]  # items that describe it, as in "long-sleeved shirt"

    def __str__(self) -> str:
        qualities = (" or ".join(quality.name for quality in choice) for choice in self.qualities)
        return " ".join([*qualities, self.item.name, *(f"with {each.name}" for each in self.attributes)])

    def alternatives(self) -> Iterator[tuple[str, ...]]:
        item = self.item
        for chosen in product(*self.qualities):
            if unfit := [x.name for x in chosen if not item.parts or not set(item.parts) <= set(x.parts)]:
                raise AbosError(f'abos cannot tell "{unfit[0]}" of "{item.name}"; give "{item.name}" without it')
            bound = (f"{part} {term}" for quality in chosen for term in quality.terms for part in item.parts)
            yield tuple(dict.fromkeys([*bound, *(term for each in (item, *self.attributes) for term in each.terms)]))


def _clause(phrases: list[_Phrase], negated: bool) -> Clause:
    text = "no " * negated + " or ".join(map(str, phrases))
    alternatives = tuple(terms for phrase in phrases for terms in islice(phrase.alternatives(), MOST_ALTERNATIVES + 1))
    if len(alternatives) > MOST_ALTERNATIVES:
        raise AbosError(TOO_MANY)
    if not all(alternatives):
        raise AbosError(f'"{text}" does not tell people apart; give a colour or a pattern with it')
    return Clause(text, alternatives, negated)


def _is_attribute(item: Item, rest: list[Token]) -> bool:
    """Whether it describes the top that follows, as in "long-sleeved white shirt"."""
    following = next((token for token in rest if not isinstance(token, Quality)), None)
    return item.name in words.ATTRIBUTIVE and isinstance(following, Item) and "upper" in following.parts


class _Parser:
    """Reads the tokens between two commas. Qualities bind to the next item, or to the last if none follows."""

    def __init__(self) -> None:
        self.groups: list[tuple[list[_Phrase], bool]] = []  # each clause's phrases, and whether it is negated
        self.qualities: list[list[Quality]] = []
        self.attributes: list[Item] = []
        self.negated = False
        self.continues = False  # after "ITEM or"
        self.trails = False  # the qualities came after a conjunction, as in "jacket in red"

    def clauses(self, tokens: list[Token]) -> list[Clause]:
        for place, token in enumerate(tokens):
            before, rest = tokens[place - 1] if place else None, tokens[place + 1 :]
            after = next(iter(rest), None)
            if isinstance(token, Quality):
                self._quality(token, before)
            elif isinstance(token, Item) and _is_attribute(token, rest):
                self.attributes.append(token)
            elif isinstance(token, Item):
                self._item(token)
            elif token == "or":
                if not (isinstance(before, Item | Quality) and isinstance(after, Item | Quality)):
                    raise AbosError('"or" goes between two colours or two things, as in "red or orange jacket"')
                self.continues |= isinstance(before, Item)
            elif token == "no":
                self._bind_back()
                self.negated = True
            elif self.qualities and not isinstance(after, Quality):
                self._bind_back()
        self._bind_back()
        return [_clause(*group) for group in self.groups]

    def _quality(self, quality: Quality, before: Token | None) -> None:
        if not self.qualities:
            self.trails = before == "and"
        if before == "or" and self.qualities:
            self.qualities[-1].append(quality)
        else:
            self.qualities.append([quality])

    def _item(self, item: Item) -> None:
        if self.continues:  # "black jacket or coat" means a black coat too
            phrases = self.groups[-1][0]
            phrases.append(_Phrase(item, self.qualities or phrases[-1].qualities, self.attributes))
        else:
            self.groups.append(([_Phrase(item, self.qualities, self.attributes)], self.negated))
        self.qualities, self.attributes, self.negated, self.continues = [], [], False, False

    def _bind_back(self) -> None:
        """Bind qualities that no item follows. "Jacket red trousers black" is unclear, and is refused."""
        if self.negated:
            raise AbosError('"no" goes before a thing and its colour, as in "no hat" or "no red jacket"')
        if not self.qualities:
            return
        if self.continues or not (len(self.groups) == 1 or (self.groups and self.trails)):
            name = self.qualities[-1][-1].name
            raise AbosError(f'say what is {name}, with the garment after it, as in "{name} top" or "{name} clothes"')
        for phrase in self.groups[-1][0]:
            phrase.qualities = phrase.qualities + self.qualities
        self.qualities = []


def parse(text: str) -> Description:
    """Raises `AbosError` for any word that it cannot use: none is dropped."""
    if len(text) > LONGEST:
        raise AbosError(f"a description has at most {LONGEST} characters")
    parts = (list(tokens) for comma, tokens in groupby(_tokens(text), lambda token: token == ",") if not comma)
    if not (clauses := tuple(dict.fromkeys(clause for part in parts for clause in _Parser().clauses(part)))):
        raise AbosError(f'say what the person wears or carries, as in "red jacket, black trousers, backpack". {SEE}')
    if math.prod(len(clause.alternatives) for clause in clauses if not clause.negated) > MOST_ALTERNATIVES:
        raise AbosError(TOO_MANY)
    return Description(clauses)
