"""The geotagger: estimates where a photo was taken from its tags and title."""

import duckdb
import numpy as np
import pandas as pd

from first72.errors import InputError, check_positive, make_unknown_name_error
from first72.files.cells import normalise_ids
from first72.files.predictions import ensure_photo_ids, read_tagged_chunks
from first72.files.tables import HeadingOverrides, TableSource
from first72.geo import Floats, geodesic_km
from first72.geotagging.confidence import fit_confidence_model, predict_confidence
from first72.geotagging.database import SpillingDatabase
from first72.geotagging.language_model import LanguageModel
from first72.geotagging.terms import TermSets, extract_term_sets, has_phrase_tags, tokenise_photos

MODELS = ("basic", "full")

# Confidence is fitted on a fifth of the training users or, in a large set, on those of about this many photos.
_HOLDOUT_PHOTO_COUNT = 50_000
_MAX_VALIDATION_PHOTOS = 10_000
_OTHER_USERS_SQL = "FROM train ANTI JOIN query_users USING (user)"
# A training photo equals a query photo if it has the same terms, and the same id or the same position.
_ID_KEY_SQL = "if(id::VARCHAR = '', NULL, hash(list_sort(terms), id::VARCHAR))"
_POSITION_KEY_SQL = "if(lat IS NULL, NULL, hash(list_sort(terms), round(lat, 5), round(lon, 5)))"


class Geotagger:
    """The tag language model of Kordopatis-Zilos et al. (2016).

    Args:
        model: "basic" gives the centre of the most likely 0.01° cell. "full" selects and weights terms, and refines the
            position within the cell.
        radius_km: An estimate's confidence is its probability of being within this distance, fitted on held-out users.

    Attributes:
        training_photos: The number of photos given to `fit`.
        left_out: The number that the last `predict` excluded: query photos, and other photos by their users.

    Raises:
        InputError: `model` is unknown, or `radius_km` is not positive.
    """

    def __init__(self, model: str = "full", radius_km: float = 1.0) -> None:
        if str(model).lower() not in MODELS:
            raise make_unknown_name_error("model", str(model), MODELS)
        self.model = model.lower()
        self.radius_km = check_positive("radius_km", radius_km)
        self.training_photos = self.left_out = 0
        self._database: SpillingDatabase | None = None

    def fit(self, train: TableSource, names: HeadingOverrides = None) -> Geotagger:
        """Load the training photos.

        Args:
            train: A path or DataFrame with lat, lon, tags or title, and user. A photo without a user counts as one
                user.
            names: The heading to use for a column name.

        Returns:
            This geotagger.

        Raises:
            InputError: The table is invalid, or is a file without any position.
        """
        database = SpillingDatabase(len(train) if isinstance(train, pd.DataFrame) else None)
        connection, photo_count, has_phrases = database.connection, 0, None
        connection.execute("""
            CREATE TABLE train (
                photo BIGINT, user UBIGINT, lat DOUBLE, lon DOUBLE, terms UBIGINT[],
                id_key UBIGINT, position_key UBIGINT
            )
        """)
        for chunk in read_tagged_chunks(train, names, placed=True):
            photos = connection.from_df(_add_identity_columns(chunk).assign(photo=photo_count + np.arange(len(chunk))))
            photo_count += len(chunk)
            if has_phrases is None and len(chunk):
                has_phrases = has_phrase_tags(photos)
            tokenise_photos(photos, bool(has_phrases)).select(
                "photo, if(user::VARCHAR = '', photo::UBIGINT, hash(user::VARCHAR)), lat, lon,"
                f"list_transform(terms, lambda term: hash(term)), {_ID_KEY_SQL}, {_POSITION_KEY_SQL}"
            ).insert_into("train")
        if not photo_count and not isinstance(train, pd.DataFrame):
            raise InputError(f"{train} has no photo with a position to train on.")
        self._database, self._has_phrases, self.training_photos = database, has_phrases, photo_count
        self._excluded_users: list[int] | None = None
        return self

    def predict(self, photos: TableSource, names: HeadingOverrides = None) -> pd.DataFrame:
        """Estimate the position of each photo from its text.

        Args:
            photos: A path or DataFrame with tags or title, and optionally photo and user.
            names: The heading to use for a column name.

        Returns:
            A row per photo: photo, lat, lon, confidence. Without a known term the position is NaN and confidence 0.

        Raises:
            InputError: `fit` was not called, the table is invalid, or its users own every training photo.
        """
        if self._database is None:
            raise InputError("Call Geotagger.fit before predict.")
        connection = self._database.connection
        table = pd.concat(read_tagged_chunks(photos, names, placed=False))
        self._train_excluding_users(connection, _add_identity_columns(table))
        texts, text_indices = extract_term_sets(connection, table, self._has_phrases)
        estimates = self._language_model.estimate_positions(texts)
        confidence = np.where(np.isnan(estimates.lat), 0, predict_confidence(self._coefficients, estimates.features))
        columns = {"lat": estimates.lat.round(7), "lon": estimates.lon.round(7), "confidence": confidence.round(4)}
        return (
            ensure_photo_ids(table)[["photo"]]
            .reset_index(drop=True)
            .assign(**{name: values[text_indices] for name, values in columns.items()})
        )

    def _train_excluding_users(self, connection: duckdb.DuckDBPyConnection, query_photos: pd.DataFrame) -> None:
        """Train on the photos of users who have none in `query_photos`, so that no true position leaks."""
        connection.register("query_photos", tokenise_photos(connection.from_df(query_photos), bool(self._has_phrases)))
        # Photos of different known users never match. A training photo without a user has user = photo.
        connection.execute(f"""
            CREATE OR REPLACE TABLE query_users AS
            WITH photo_keys AS (
                FROM query_photos SELECT user::VARCHAR = '' AS is_anonymous,
                    unnest([{_ID_KEY_SQL}, {_POSITION_KEY_SQL}]) photo_key
            )
            SELECT user FROM train WHERE user IN (SELECT hash(user::VARCHAR) FROM query_photos)
            UNION SELECT user FROM (SELECT user, photo, unnest([id_key, position_key]) AS photo_key FROM train)
                JOIN (SELECT DISTINCT * FROM photo_keys) USING (photo_key) WHERE is_anonymous OR user = photo
        """)
        query_users = connection.sql("FROM query_users ORDER BY user").fetchnumpy()["user"].tolist()
        if query_users != self._excluded_users:
            self._excluded_users = None
            self.left_out = self.training_photos - _count_rows(connection, _OTHER_USERS_SQL)
            if self.left_out and self.left_out == self.training_photos:
                raise InputError(
                    "No training photos remain after excluding the query photos and their users' other photos. "
                    "Split the photos by user."
                )
            self._coefficients = self._fit_confidence(connection)
            self._language_model = LanguageModel(connection, _OTHER_USERS_SQL, self.model == "full")
            self._excluded_users = query_users

    def _fit_confidence(self, connection: duckdb.DuckDBPyConnection) -> Floats:
        """Return the confidence model's coefficients, fitted on held-out training users in `connection`."""
        holdout_modulus = max(5, (self.training_photos - self.left_out) // _HOLDOUT_PHOTO_COUNT)
        # One user's photos are right or wrong together, so a user with n photos contributes √n of them.
        connection.execute(f"""
            CREATE OR REPLACE TABLE validation AS SELECT row_number() OVER () - 1 AS text_index, * FROM (
                SELECT lat, lon, terms {_OTHER_USERS_SQL} WHERE user % {holdout_modulus} = 0
                QUALIFY row_number() OVER (PARTITION BY user ORDER BY hash(photo))
                    <= sqrt(count(*) OVER (PARTITION BY user))
                ORDER BY hash(photo) LIMIT {_MAX_VALIDATION_PHOTOS}
            )
        """)
        truth = connection.sql("SELECT lat, lon FROM validation ORDER BY text_index").fetchnumpy()
        texts = TermSets.from_pairs(
            connection.sql("SELECT text_index, unnest(terms) AS term FROM validation"), len(truth["lat"])
        )
        holdout_model = LanguageModel(
            connection, f"{_OTHER_USERS_SQL} WHERE user % {holdout_modulus} > 0", self.model == "full"
        )
        estimates = holdout_model.estimate_positions(texts)
        has_estimate = ~np.isnan(estimates.lat)
        is_right = geodesic_km(truth["lat"], truth["lon"], estimates.lat, estimates.lon) < self.radius_km
        return fit_confidence_model(estimates.features[has_estimate], is_right[has_estimate])


def _add_identity_columns(photos: pd.DataFrame) -> pd.DataFrame:
    """Return `photos` with the columns id, user, lat and lon, which are blank where it lacks them."""
    identity_columns = {
        name: photos.get(name, default) for name, default in {"user": "", "lat": np.nan, "lon": np.nan}.items()
    }
    ids = normalise_ids(photos["photo"]) if "photo" in photos else ""
    return photos.drop(columns="photo", errors="ignore").assign(**identity_columns, id=ids)


def _count_rows(connection: duckdb.DuckDBPyConnection, from_clause: str) -> int:
    """Return the number of rows that the SQL `from_clause` selects."""
    return int(connection.sql(f"SELECT count(*) {from_clause}").fetchall()[0][0])
