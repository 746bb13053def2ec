"""One search, from its options to its results and its entry in the log."""

from collections.abc import Callable
from functools import partial

from abos.model import StoredModel
from abos.search.filters import scope_of
from abos.search.options import SearchOptions
from abos.search.query import Ambiguity, Query, QueryBuilder, QueryLocation, refined, subject_query
from abos.search.rank import Searcher, in_time_order
from abos.search.rescoring import GreyPartialMatcher
from abos.search.results import Results, Unsearched
from abos.search.words import WordSearcher
from abos.store import FullEmbeddings, Reader, Store, audit
from abos_models.errors import AbosError
from abos_models.files import sha256_of
from abos_models.words.vectors import FILE as WORD_VECTORS

# A callback that runs inside the search's transaction, so that it sees the same snapshot of the store.
Render = Callable[[Reader, Results, list[Ambiguity]], object]


def _queries(reader: Reader, options: SearchOptions, builder: QueryBuilder) -> list[Query]:
    if options.subject is not None:
        if not (query := subject_query(reader, options.subject)).views:
            raise AbosError(f"{query.subject} has no picture and no accepted sighting to search with")
        return [query]
    views = builder.views(options.pictures, options.ids, options.vectors)
    if not views or (builder.failed and not options.skip_unusable):
        return []
    return [Query(views)] if options.combine else [Query([view]) for view in views]


def run_search(store: Store, model: StoredModel, options: SearchOptions, render: Render) -> Results:
    """Answer each query. One that cannot be used raises nothing here, and is named in the results' `failed`."""
    location = QueryLocation.of(options.box, options.frame, options.at)
    with store.transaction("DEFERRED"):
        reader, encoder = Reader(store), partial(model.encoder, store)
        scope = scope_of(reader, options.filters) if options.filters else None
        full = FullEmbeddings(store, lambda crops: encoder().embed_crops(crops))
        builder = QueryBuilder(reader, location, encoder)
        searcher: Searcher | WordSearcher
        if options.words is not None:
            searcher = WordSearcher(reader, scope, options)
            answers = [searcher.answer()]
        else:
            reranker = model.reranker(store, options.rerank)
            searcher = Searcher(GreyPartialMatcher(reader, encoder), full, scope, options, reranker)
            answers = [searcher.answer(refined(query, full)) for query in _queries(reader, options, builder)]
        answers = list(map(in_time_order, answers)) if options.sort == "time" else answers
        results = Results(**vars(Unsearched.of(reader, scope)), answers=answers, failed=builder.failed)
        render(reader, results, builder.ambiguities)
    audit.append_soon(
        store,
        "search",
        options.reason,
        queries=[answer.for_log() for answer in answers],
        failed=[label for label, _ in builder.failed],
        top=options.top,
        filters=options.limits(),
        every_detection=options.every_detection,
        plain=options.plain,
        **_method(searcher),
    )
    full.save_if_free()
    searcher.retriever.vectors.save_if_free()
    return results


def _method(searcher: Searcher | WordSearcher) -> dict[str, object]:
    """For the log: what the ranking rested on, beside the store's model."""
    if isinstance(searcher, WordSearcher):
        return {"rerank": False, "statistics": None, "word_vectors": sha256_of(WORD_VECTORS)}
    return {"rerank": bool(searcher.rescorer), "statistics": searcher.scorer.statistics.sha256}
