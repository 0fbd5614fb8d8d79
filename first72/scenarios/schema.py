"""The scenario keys, with their descriptions, bounds and the sources of their defaults.

The defaults disable look-alike blunders, hints and idle timeouts, so a scenario of tables has no hidden effects.
"""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, InstanceOf

from first72 import limits
from first72.scenarios.custom_code import CustomClass
from first72.scenarios.keys import Integer, Number, SettingsSection, ZonedDatetime, declare_key

FORMAT_VERSION = 1
MAPSWIPE = "MapSwipe, Haiti earthquake 2021, 116 volunteers"

Share = Annotated[Number, Field(ge=0, le=1)]
LogSd = Annotated[Number, Field(ge=0, le=5)]
Hour = Annotated[Number, Field(ge=0, le=limits.MAX_HOURS)]
Duration = Annotated[Number, Field(ge=0.001, le=1_000_000)]
Km = Annotated[Number, Field(ge=0, le=20_000)]
Lat = Annotated[Number, Field(ge=-85, le=85)]
Lon = Annotated[Number, Field(ge=-180, le=180)]
PhotoCount = Annotated[Integer, Field(ge=0, le=limits.MAX_PHOTOS)]
VolunteerCount = Annotated[Integer, Field(ge=0, le=limits.MAX_VOLUNTEERS)]
AnswerCount = Annotated[Integer, Field(ge=0, le=10**12)]
Weights = tuple[Annotated[Number, Field(ge=0, le=10**12)], ...]
CustomClassValue = InstanceOf[CustomClass]
Headings = dict[str, str]
HEADINGS_DESCRIPTION = "A mapping from column names to the file's headings."


class HazardSettings(SettingsSection):
    """The affected area: a file, an outline or an epicentre."""

    file: Path | None = declare_key(
        None, "A ShakeMap's grid, or a Shapefile, GeoPackage, KML or GeoJSON.", example="grid.xml"
    )
    features: str | None = declare_key(
        None, "A filter on the file's features, as COLUMN=VALUE.", example="layer=flood*"
    )
    intensity_column: str | None = declare_key(None, "The column with each feature's intensity.", example="depth")
    outline: tuple[tuple[Lat, Lon], ...] | None = declare_key(
        None, "The vertices of the footprint, as [lat, lon].", example=[[44, 11], [44, 12], [45, 12]], min_length=3
    )
    lat: Lat | None = declare_key(None, "The epicentre's latitude.", example=28.23)
    lon: Lon | None = declare_key(None, "The epicentre's longitude.", example=84.73)
    magnitude: Number = declare_key(6.5, "Moment magnitude, with an epicentre.", ge=4, le=9.5)
    depth_km: Number = declare_key(10.0, "Hypocentre depth, with an epicentre.", ge=0, le=700)
    min_intensity: Number = declare_key(
        6.0, "MMI at the footprint's edge; at most 1 below the peak is used.", ge=0, le=12
    )
    local_hour: Number | None = declare_key(
        None, "Local time at hour 0, without start. Unset: the ShakeMap's time, or noon.", example=12, ge=0, le=24
    )


class Town(SettingsSection):
    name: str = Field(min_length=1)
    district: str = ""
    lat: Lat
    lon: Lon
    population: Number = Field(ge=0, le=10**9)


class TownSettings(SettingsSection):
    """The population. If no listed town is in the footprint, towns come from GeoNames."""

    file: Path | None = declare_key(
        None, "A table: town, lat, lon, population, and optionally district.", example="towns.csv"
    )
    columns: Headings | None = declare_key(None, HEADINGS_DESCRIPTION, example={"population": "Einwohner"})
    places: tuple[Town, ...] = declare_key(
        (), "Towns, each with name, lat, lon, population and optionally district.", max_length=limits.MAX_TOWNS
    )
    geonames: bool = declare_key(True, "Whether to add GeoNames towns to an empty footprint, and villages near towns.")
    villages: Integer = declare_key(0, "Number of synthetic villages to add.", ge=0, le=limits.MAX_TOWNS)
    namesake_share: Share = declare_key(0.3, "Share of synthetic villages that have another town's name.")
    roads: Path | None = declare_key(None, "An OSMnx GraphML road graph.", example="roads.graphml")
    road_reach_km: Km = declare_key(2.0, "Photos of a town within this distance of a road are snapped to roads.")


class ArrivalSettings(SettingsSection):
    """The arrival process of photos or volunteers, conditioned on all arrivals lying within the run."""

    arrivals: Literal["surge", "steady", "start"] = declare_key(
        "surge", "surge (rises, then decays), steady (a Poisson process) or start (all at hour 0)."
    )
    peak_hour: Hour = declare_key(6.0, "When the surge peaks.")
    decay_hours: Duration = declare_key(20.0, "Time constant of the surge's exponential decay.")
    night_activity: Share = declare_key(0.3, "The surge's rate at 3 a.m., relative to daytime.")
    hourly_weights: Weights | None = declare_key(
        None, "Relative arrival rates in hour 0, 1, 2, ..., in place of a curve.", example=[5, 9, 4], min_length=1
    )


class PhotoStreamSettings(ArrivalSettings):
    """The photos: generated, from a table, or from your own code."""

    file: Path | None = declare_key(None, "A table: photo, hour, lat, lon, and optional columns.", example="photos.csv")
    columns: Headings | None = declare_key(None, HEADINGS_DESCRIPTION, example={"lat": "Breite"})
    source: CustomClassValue | None = declare_key(None, "A first72.PhotoSource.", example="file.py:Class,key=value")
    count: PhotoCount = declare_key(5000, "Photos posted during the run, of all kinds.")
    count_scale: Number = declare_key(1.0, "Multiplies the count.", ge=0, le=1000)
    forecast_spread: LogSd = declare_key(0.4, "Log-scale SD of the platform's forecast of the count.")
    irrelevant_share: Share = declare_key(0.0, "Share of photos unrelated to the disaster.")
    unplaceable_share: Share = declare_key(0.0, "Share of photos without location cues.")
    duplicate_share: Share = declare_key(0.0, "Share that repeat an earlier photo.")
    duplicate_recall: Share = declare_key(
        0.97,
        "Share of duplicates that the platform detects and merges.",
        measured="58 of 60 synthetic reposts with five edits each",
    )
    difficulty_spread: LogSd = declare_key(0.0, "Log-scale SD of difficulty, whose median is 1.")
    concept_effect: Share = declare_key(0.5, "Correlation of log difficulty with the photo's visual concept.")
    urgent_share: Share = declare_key(0.0, "Share with urgent priority; the others have priority 1.")
    urgent_priority: Number = declare_key(5.0, "The priority of an urgent photo.", ge=0, le=10**6)
    hint_share: Share = declare_key(0.0, "Share of photos with a location hint.")
    hint_sigma_km: Km = declare_key(5.0, "SD of a hint's error per axis.")
    known: bool = declare_key(
        True, "false: no known photos or reports. true: known_share, known_stock and report_share apply."
    )
    known_share: Share = declare_key(0.0, "Share of placeable photos that are posted with their position.")
    known_stock: PhotoCount = declare_key(0, "Known photos from before the disaster, on top of the count.")
    report_share: Share = declare_key(0.0, "Share of pins whose true position a responder reports back.")
    report_hours: Duration = declare_key(6.0, "Mean time from a pin's release to that report.")
    silenced_share: Number = declare_key(
        0.0, "Share of posts lost to network outage in the worst-hit town.", ge=0, le=0.99
    )
    silence_hours: Hour = declare_key(48.0, "Duration of that network outage.")

    @property
    def scaled_count(self) -> int:
        return round(self.count * self.count_scale)


class Group(ArrivalSettings):
    """A group of volunteers with the same parameters."""

    share: Share | None = declare_key(None, "Share of crowd.size. Unset: an equal part of the remainder.", example=0.5)
    extra: VolunteerCount = declare_key(0, "People of this group on top of crowd.size.")
    volunteer: CustomClassValue | None = declare_key(
        None, "A first72.Volunteer for this group.", example="file.py:Class,key=value"
    )
    sigma_km: Km = declare_key(0.35, "Median over volunteers of the error SD per axis, at difficulty 1.")
    sigma_spread: LogSd = declare_key(0.44, "Log-scale SD of sigma between people.", measured="11 GeoGuessr players")
    blunder_rate: Share = declare_key(0.1, "Mean share of clicks that are blunders.")
    blunder_evenness: Number = declare_key(
        10.0, "Concentration (a + b) of the beta distribution of blunder rates.", ge=0.01, le=10**9
    )
    seconds: Number = declare_key(120.0, "Median over volunteers of the task time.", ge=0.01, le=10**6)
    seconds_spread: LogSd = declare_key(0.0, "Log-scale SD of that time between people.")
    schedule: Literal["visits", "always", "roster"] = declare_key(
        "visits", "visits (people come and go), always (online throughout) or roster (daily shifts)."
    )
    utc_offset_hours: Number | None = declare_key(None, "Time zone. Unset: the disaster's.", example=-5, ge=-12, le=14)
    utc_spread_hours: Integer = declare_key(0, "Half-width of the uniform distribution of time zones.", ge=0, le=12)
    visit_minutes: Duration = declare_key(5.4, "Median length of a visit.", measured=MAPSWIPE)
    visit_spread: LogSd = declare_key(0.7, "Log-scale SD of one person's visit lengths.")
    keenness_spread: LogSd = declare_key(0.9, "Log-scale SD of visit length between people.")
    return_rate: Number = declare_key(
        0.24, "Probability of another visit, after each.", measured=MAPSWIPE, ge=0, le=0.99
    )
    later_return_rate: Number | None = declare_key(
        None, "That probability after the first return. Unset: the same.", example=0.5, ge=0, le=0.99
    )
    return_gap_hours: Duration = declare_key(8.0, "Median time away between visits.")
    return_gap_spread: LogSd = declare_key(1.0, "Log-scale SD of the time away.")
    roster_start_hour: Hour = declare_key(0.0, "When the first team's first shift starts.")
    roster_shift_hours: Number = declare_key(8.0, "Length of each person's daily shift.", gt=0, le=24)
    roster_teams: Integer = declare_key(
        3, "Number of teams, with start times evenly spaced over 24 hours.", ge=1, le=1440
    )
    patience_minutes: Number | None = declare_key(None, "Idle timeout that ends a shift. Unset: none.", example=5, ge=0)
    abandon_rate: Share = declare_key(0.0, "Share of tasks dropped without an answer.")
    cannot_place_rate: Share = declare_key(0.0, 'Probability of "cannot place" on a placeable photo of difficulty 1.')
    guess_rate: Share = declare_key(0.0, "Probability of clicking anyway on a photo that has no place.")
    spammer_share: Share = declare_key(0.0, "Share of volunteers who always submit the map's initial position.")
    hint_rate: Share = declare_key(0.0, "Share of hinted photos that are answered at the hint.")
    accept_rate: Share = declare_key(0.0, "Probability of accepting a shown pin without checking it.")
    max_answers: AnswerCount | None = declare_key(None, "Cap on each person's answers.", example=100)
    home_share: Share = declare_key(0.0, "Share who have a home area in the footprint.")
    home_radius_km: Km = declare_key(10.0, "Radius of a home area.")
    home_sharpness: Number = declare_key(
        4.0, "Sigma is divided by this in the home area, under gnm.", ge=0.01, le=10**6
    )


class CrowdSettings(SettingsSection):
    """The volunteers: generated in groups, or from tables."""

    file: Path | None = declare_key(
        None, "A table: volunteer, and their group or their traits.", example="volunteers.csv"
    )
    columns: Headings | None = declare_key(None, HEADINGS_DESCRIPTION, example={"group": "Team"})
    shifts: Path | None = declare_key(
        None, "A table: volunteer, start and end, in hours or clock times.", example="shifts.csv"
    )
    shift_columns: Headings | None = declare_key(None, "The same for shifts.", example={"start": "Von", "end": "Bis"})
    size: VolunteerCount = declare_key(
        500, "Number of people. A table has its own, and is subsampled or replicated to reach another."
    )
    turnout: Number = declare_key(1.0, "Volunteers who attend, as a share of the size.", ge=0, le=1000)
    volunteer: CustomClassValue | None = declare_key(
        None, "A first72.Volunteer for everyone.", example="file.py:Class,key=value"
    )
    max_answers: AnswerCount | None = declare_key(None, "Cap on everyone's answers.", example=100)
    task_time: Literal["lognormal", "exponential"] = declare_key(
        "lognormal", "lognormal (seconds is the median) or exponential (it is the mean)."
    )
    task_spread: LogSd = declare_key(0.6, "Log-scale SD of one person's task times.")
    seconds_scale: Number = declare_key(1.0, "Multiplies everyone's task time.", ge=0.001, le=1000)
    irrelevant_seconds: Number | None = declare_key(
        None, "Time to reject an irrelevant photo. Unset: a whole task.", example=10, ge=1, le=10**6
    )
    recruited_share: Share = declare_key(0.0, "Share of visitors recruited by another volunteer.")
    recruit_delay_hours: Duration = declare_key(4.0, "Mean time from a recruiter's arrival to the recruit's.")
    groups: dict[str, Group] = Field(default_factory=dict, max_length=limits.MAX_GROUPS)

    @property
    def attending_count(self) -> int:
        return round(self.size * self.turnout)


class NoiseSettings(SettingsSection):
    """The error model of clicks."""

    model: Literal["cnm", "gnm"] = declare_key("gnm", "gnm (sharper in a home area) or cnm (one sigma everywhere).")
    sigma_scale: Number = declare_key(1.0, "Multiplies everyone's sigma.", ge=0, le=1000)
    blunder_scale: Number = declare_key(1.0, "Multiplies everyone's blunder rate, up to a rate of 1.", ge=0, le=1000)
    tail_degrees: Number | None = declare_key(
        None, "Degrees of freedom of Student's t. Unset: normal noise.", example=4, ge=1, le=10**6
    )
    lookalike_share: Share = declare_key(0.0, "Share of blunders that go to the town's look-alike.")
    namesake_share: Share = declare_key(0.0, "The same, if larger, for a town that shares its name.")
    lookalike_sigma_km: Km = declare_key(1.0, "SD of those blunders per axis.")
    offset_km: Km = declare_key(0.0, "SD per axis of a photo's bias shared by all volunteers, at difficulty 1.")
    misleading_share: Share = declare_key(
        0.0, "Share of photos that have a decoy: one wrong position that attracts clicks."
    )
    misled_share: Share = declare_key(0.6, "Share of volunteers who click the decoy.")
    decoy_km: Km = declare_key(6.0, "SD of the decoy's displacement per axis.")
    shared_scale: Number = declare_key(1.0, "Multiplies offset_km and misleading_share.", ge=0, le=1000)


class GeotaggerSettings(SettingsSection):
    """A tag model that predicts each photo's position before the first click."""

    enabled: bool = declare_key(False, "Whether the geotagger runs.")
    model: Literal["basic", "full"] = declare_key("full", "Which language model: basic or full.")
    archive_photos: Integer = declare_key(
        20_000, "Photos from before the disaster to train on.", ge=1, le=limits.MAX_PHOTOS
    )


class ModelSettings(SettingsSection):
    """A hypothetical model that guesses each photo's position, independently of the volunteers' errors."""

    accuracy: Share | None = declare_key(
        None, "Share of placeable photos that it guesses within radius_km. Unset: no model.", example=0.3
    )
    separation: Number = declare_key(
        2.0, "How well confidence tells hits from misses, in SDs (d'). 0: not at all.", ge=0, le=10
    )
    overconfidence: Number = declare_key(0.0, "Added to the log odds of its confidence. 0: calibrated.", ge=-20, le=20)
    miss_km: Km = declare_key(4.0, "Modal distance of a miss beyond radius_km.")
    failure_hour: Hour | None = declare_key(
        None, "From this hour every guess misses, with unchanged confidence. Unset: never.", example=24
    )


class EventSettings(SettingsSection):
    """An event scheduled at a fixed hour."""

    kind: Literal["outage", "surge", "leave", "aftershock"] = declare_key(
        ..., "outage, surge, leave or aftershock. May be left out if it is the event's name.", example="outage"
    )
    hour: Hour = declare_key(..., "The hour of the event.", example=24)
    duration_hours: Duration = declare_key(
        3.0, "An outage's length; the mean delay of what a surge or aftershock brings."
    )
    group: str | None = declare_key(None, "The group that an outage or leave affects. Unset: all.", example="locals")
    volunteers: VolunteerCount = declare_key(0, "People that a surge adds to the crowd.")
    photos: PhotoCount = declare_key(0, "Photos that a surge adds to the stream.")
    share: Share = declare_key(0.1, "The busiest share who leave; the share of photos that an aftershock brings.")


class Settings(SettingsSection):
    """The run as a whole."""

    format: Integer = declare_key(FORMAT_VERSION, "Version of the scenario format.", ge=1, le=FORMAT_VERSION)
    name: str | None = declare_key(None, "The scenario's name in reports. Unset: the file's name.", example="My town")
    start: ZonedDatetime | None = declare_key(
        None, "The date and time of hour 0, with its zone.", example="2030-10-30 06:00 Europe/Rome"
    )
    hours: Number = declare_key(72.0, "Length of the run.", gt=0, le=limits.MAX_HOURS)
    fitted_hours: Hour | None = declare_key(
        None, "Hours of answers that the sizes and arrivals were fitted to. A much longer run is refused.", example=9
    )
    radius_km: Number = declare_key(1.0, "A pin within this distance of the true position is right.", gt=0, le=20_000)
    fresh_hours: Duration = declare_key(3.0, "A right pin released within this time of posting is fresh.")
    budget: AnswerCount | None = declare_key(None, "Cap on the answers of the whole crowd.", example=10_000)
    policy: str | None = declare_key(
        None, "The policy to run if none is given. Unset: adaptive.", example="locked,redundancy=5", min_length=1
    )
    hazard: HazardSettings = HazardSettings()
    towns: TownSettings = TownSettings()
    photos: PhotoStreamSettings = PhotoStreamSettings()
    crowd: CrowdSettings = CrowdSettings()
    noise: NoiseSettings = NoiseSettings()
    geotagger: GeotaggerSettings = GeotaggerSettings()
    model: ModelSettings = ModelSettings()
    events: dict[str, EventSettings] = Field(default_factory=dict, max_length=limits.MAX_EVENTS)
