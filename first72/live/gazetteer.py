"""Finds towns by name, offline, among the GeoNames towns of at least 500 people."""

import json
import mmap
import re
import unicodedata
from array import array
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np

from first72.geo import Extent
from first72.scenarios.geonames import get_towns_path

IGNORED_PATTERN = re.compile("[\u0300-\u036f\u2019 .'-]")  # accents, and separators within a name
WORD_PATTERN = re.compile(r"[^\s!-/:-@\[-`{-~\u2010-\u2027\u060c\u3001\u3002]+")  # anything but space or punctuation
MAX_NAME_WORDS = 3
MAX_CAPTION_WORDS = 100
MIN_NAME_LENGTH = 3
# Assumed. Without an area, many ordinary words are the name of some village, and any word may start a sentence.
MIN_POPULATION_WORLDWIDE, MIN_POPULATION_SENTENCE_START = 15_000, 100_000

type Town = dict[str, Any]  # name, country, lat, lon, population


class Gazetteer:
    """Every name of every town. Names are indexed by hash, since a dict of them would take 200 MB."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._countries: list[str] = []
        numbers, name_hashes, name_counts = array("d"), array("q"), array("q")
        with get_towns_path().open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            end = 0
            while (start := text.find(b'{"geonameid', end)) >= 0:  # One json.loads would block every other thread.
                town = json.loads(text[start : (end := text.find(b"]}", start) + 2)].decode())
                other_names = (name for name in town["alternatenames"] if not name.isupper())  # no airport codes
                keys = {*_normalise_names("\n".join([town["name"], *other_names])).split("\n")}
                name_hashes.extend(map(hash, keys))
                name_counts.append(len(keys))
                numbers.extend((town["latitude"], town["longitude"], town["population"]))
                self._names.append(town["name"])
                self._countries.append(town["countrycode"])
        self._lats, self._lons, self._populations = np.reshape(numbers, (-1, 3)).T
        order = np.argsort(name_hashes)
        self._name_hashes = np.asarray(name_hashes)[order]
        self._town_indexes = np.repeat(np.arange(len(self._names)), name_counts)[order]
        self._main_names = np.array(_normalise_names("\n".join(self._names)).split("\n"), np.dtypes.StringDType())

    def search_towns(self, text: str, area: Extent | None, limit: int = 8) -> list[Town]:
        """Return up to `limit` towns whose name starts with `text`: those in `area` first, then the largest."""
        if not (key := _normalise_names(text.partition(",")[0].replace("\n", " "))):
            return []
        exact_indexes = self._find_indexes(key)
        indexes = np.union1d(exact_indexes, np.flatnonzero(np.strings.startswith(self._main_names, key)))
        order = np.lexsort(
            [self._populations[indexes], np.isin(indexes, exact_indexes), self._are_inside(indexes, area)]
        )
        towns = map(self._get_town, indexes[order[::-1][: 2 * limit]])
        # GeoNames lists some towns twice.
        return [*{(town["name"], town["country"], town["population"]): town for town in towns}.values()][:limit]

    def find_towns_in_caption(self, caption: str, area: Extent | None, limit: int = 3) -> list[Town]:
        """Return up to `limit` towns that `caption` names: any in `area`, or else large and capitalised ones."""
        words, towns, next_start = [*WORD_PATTERN.finditer(caption)][:MAX_CAPTION_WORDS], {}, 0
        for start, word in enumerate(words):
            preceding_text = caption[: word.start()].rstrip(" ")[-1:]
            if start < next_start or (area is None and word[0].islower() and preceding_text != "#"):
                continue
            min_population = MIN_POPULATION_SENTENCE_START if preceding_text in ".!?\n" else MIN_POPULATION_WORLDWIDE
            for stop in range(min(start + MAX_NAME_WORDS, len(words)), start, -1):  # The longest name wins.
                key = _normalise_names("".join(match[0] for match in words[start:stop]))
                if (len(key) < MIN_NAME_LENGTH and key.isascii()) or not len(indexes := self._find_indexes(key)):
                    continue
                is_plausible = self._are_inside(indexes, area) if area else self._populations[indexes] >= min_population
                if len(indexes := indexes[is_plausible]):
                    index, next_start = indexes[self._populations[indexes].argmax()], stop
                    towns[index] = word[0].islower()
                    break
        return [self._get_town(index) for index in sorted(towns, key=towns.__getitem__)[:limit]]

    def _find_indexes(self, key: str) -> np.ndarray:
        """Return the indexes of the towns that have the normalised name `key`."""
        return self._town_indexes[slice(*self._name_hashes.searchsorted([hash(key), hash(key) + 1]))]

    def _are_inside(self, indexes: np.ndarray, area: Extent | None) -> np.ndarray:
        if area is None:
            return np.ones(len(indexes), bool)
        lats, lons = self._lats[indexes], self._lons[indexes]
        return (area.south <= lats) & (lats <= area.north) & ((lons - area.west) % 360 <= area.east - area.west)

    def _get_town(self, index: int) -> Town:
        position = {"lat": float(self._lats[index]), "lon": float(self._lons[index])}
        return {
            "name": self._names[index],
            "country": self._countries[index],
            **position,
            "population": int(self._populations[index]),
        }


@cache
def load_gazetteer() -> Future[Gazetteer]:
    """Start building the Gazetteer in a thread, once per process, and return its Future."""
    executor = ThreadPoolExecutor(1)
    future = executor.submit(Gazetteer)
    executor.shutdown(wait=False)
    return future


def _normalise_names(names: str) -> str:
    """Return the lines of `names` without case, accents, spaces and punctuation."""
    folded_names = unicodedata.normalize("NFKD", names).casefold().replace("\N{LATIN SMALL LETTER DOTLESS I}", "i")
    return IGNORED_PATTERN.sub("", folded_names)
