"""The server's metrics, in Prometheus's text format, under TensorFlow Serving's names and our own.

The Prometheus client library is not used: it would take a lock for each request, and would add
`_total` to the name of TensorFlow Serving's counter.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import accumulate, chain
from typing import Any, Self

from hornbill.core.tally import ROW_LIMITS, WAIT_LIMITS, Histogram, Tally, empty_histogram
from hornbill.server.service.catalog import Catalog, State
from hornbill.server.service.status import StatusCode

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_PREFIX = ":tensorflow:serving:"
_LIMITS_US = [10 * 1.8**k for k in range(33)]
_LIMITS_SECONDS = [limit / 1e6 for limit in _LIMITS_US]
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
# This many ended versions keep their series, so that their last requests are still scraped.
_ENDED_KEPT = 2

Version = tuple[str, int | None]
"""A model's name and version. The version is None for a request that reached none."""
# Each key starts with the two items of a Version.
Histograms = defaultdict[tuple[Any, ...], Histogram]


def _empty() -> Histogram:
    return empty_histogram(_LIMITS_US)


def shown_versions(catalog: Catalog) -> set[Version]:
    """The versions that have series: all that have not ended, and a few that have.

    Those are each model's highest unloaded versions and its highest failed ones. Of the models that
    are unloaded altogether, only the newest have any.
    """
    shown: set[Version] = {("", None)}
    unloaded_models = 0
    for name, listing in reversed(list(catalog.listings.items())):
        statuses = sorted(listing.statuses.items())
        live = [version for version, status in statuses if status.state is not State.END]
        failed = [version for version, status in statuses if status.code and version not in live]
        unloaded = sorted(listing.statuses.keys() - {*live, *failed})
        if unloaded and not (live or failed):
            unloaded_models += 1
            if unloaded_models > _ENDED_KEPT:
                continue
        ended = failed[-_ENDED_KEPT:] + unloaded[-_ENDED_KEPT:]
        shown.update((name, version) for version in (None, *listing.servables, *live, *ended))
    return shown


class Metrics:
    """One worker's counts and histograms, or the sum of several workers'.

    Only its event loop may record. Any thread may sum, trim, render or pickle them.
    """

    def __init__(self) -> None:
        self._requests: Histograms = defaultdict(_empty)
        self._runs: Histograms = defaultdict(_empty)
        self.tallies: defaultdict[Version, Tally] = defaultdict(Tally)
        self.in_flight: Counter[str] = Counter()
        """By model. `Service.measure` fills it in."""

    def record(
        self,
        model: str,
        version: int | None,
        api: str,
        entrypoint: str,
        code: StatusCode,
        seconds: list[float],
    ) -> None:
        """Count requests that took these times. `Service.record` filters unknown model names."""
        histogram = self._requests[model, version, api, entrypoint, code]
        for each in seconds:
            histogram[bisect_left(_LIMITS_SECONDS, each)] += 1
        histogram[-1] += sum(seconds) * 1e6

    def record_run(self, model: str, version: int, api: str, seconds: float, count: int) -> None:
        """Record the time that `count` requests spent in the model together."""
        histogram = self._runs[model, version, api]
        histogram[bisect_left(_LIMITS_SECONDS, seconds)] += count
        histogram[-1] += seconds * 1e6 * count

    def keep_only(self, versions: Set[Version]) -> None:
        """Drop the series of other versions. Adding them to another would look like traffic."""
        tables: list[dict[Any, Any]] = [self._requests, self._runs, self.tallies]
        for table in tables:
            for key in table.copy():
                if key[:2] not in versions:
                    table.pop(key, None)

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        whole = cls()
        for part in parts:
            for sums, own in ((whole._requests, part._requests), (whole._runs, part._runs)):
                for key, histogram in own.copy().items():
                    sums[key] = _sum(sums[key], histogram)
            for version, tally in part.tallies.copy().items():
                so_far = whole.tallies[version]
                so_far.rows = _sum(so_far.rows, tally.rows)
                so_far.waits = _sum(so_far.waits, tally.waits)
                so_far.fallbacks += tally.fallbacks
            whole.in_flight.update(part.in_flight)
        return whole

    def __getstate__(self) -> dict[str, Any]:
        return vars(self.total([self]))  # a copy, since the event loop may add keys during pickling

    def render(self, catalog: Catalog | None = None) -> bytes:
        """The text for Prometheus, with the state and engine of each version in `catalog`."""
        copy = self.total([self])
        lines = chain(copy._request_lines(), copy._run_lines(), _catalog_lines(catalog))
        return "".join(f"{line}\n" for line in lines).encode(errors="replace")

    def _request_lines(self) -> Iterator[str]:
        counts: Counter[str] = Counter()
        latencies = {}
        for (model, version, api, entrypoint, code), histogram in self._requests.items():
            counts[_labels(model, version, status=code.name)] += int(sum(histogram[:-1]))
            if code is StatusCode.OK:
                latencies[_labels(model, version, API=api, entrypoint=entrypoint)] = histogram
        yield from _lines(f"{_PREFIX}request_count", "counter", counts)
        yield from _histogram_lines(f"{_PREFIX}request_latency", _LIMITS_US, latencies)
        in_flight = {_pairs(model_name=model): count for model, count in self.in_flight.items()}
        yield from _lines("hornbill_requests_in_flight", "gauge", in_flight)

    def _run_lines(self) -> Iterator[str]:
        # Dashboards select on this runtime, which TensorFlow Serving reports for every SavedModel.
        runs = {
            _labels(model, version, API=api, runtime="TF1"): histogram
            for (model, version, api), histogram in self._runs.items()
        }
        yield from _histogram_lines(f"{_PREFIX}runtime_latency", _LIMITS_US, runs)
        rows, waits, fallbacks = {}, {}, {}
        for version, tally in self.tallies.items():
            key = _labels(*version)
            rows[key], waits[key], fallbacks[key] = tally.rows, tally.waits, tally.fallbacks
        yield from _histogram_lines("hornbill_batch_rows", ROW_LIMITS, rows)
        yield from _histogram_lines("hornbill_queue_seconds", WAIT_LIMITS, waits)
        yield from _lines("hornbill_fallbacks_total", "counter", fallbacks)


def _catalog_lines(catalog: Catalog | None) -> Iterator[str]:
    if catalog is None:
        return
    shown, states, engines = shown_versions(catalog), {}, {}
    for name, listing in catalog.listings.items():
        for version, status in listing.statuses.items():
            if (name, version) in shown:
                states[_labels(name, version, state=status.state.name, status=status.code.name)] = 1
        for version, servable in listing.servables.items():
            engines[_labels(name, version, engine=servable.model.engine)] = 1
    yield from _lines("hornbill_version_state", "gauge", states)
    yield from _lines("hornbill_version_engine", "gauge", engines)


def _lines(name: str, kind: str, values: Mapping[str, int]) -> Iterator[str]:
    yield f"# TYPE {name} {kind}"
    yield from (f"{name}{{{labels}}} {value}" for labels, value in sorted(values.items()))


def _histogram_lines(
    name: str, limits: Sequence[float], histograms: dict[str, Histogram]
) -> Iterator[str]:
    spelt = [*(f"{limit:g}" for limit in limits), "+Inf"]
    yield f"# TYPE {name} histogram"
    for labels, (*counts, total) in sorted(histograms.items()):
        for limit, count in zip(spelt, accumulate(counts), strict=True):
            yield f'{name}_bucket{{{labels},le="{limit}"}} {count}'
        yield f"{name}_sum{{{labels}}} {total}"
        yield f"{name}_count{{{labels}}} {sum(counts)}"


def _sum(first: Histogram, second: Histogram) -> Histogram:
    return [a + b for a, b in zip(first, second, strict=True)]


def _labels(model: str, version: int | None, **others: str) -> str:
    return _pairs(model_name=model, version="" if version is None else str(version), **others)


def _pairs(**values: str) -> str:
    return ",".join(f'{key}="{value.translate(_ESCAPES)}"' for key, value in values.items())
