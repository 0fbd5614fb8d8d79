"""Constants of the robust model, each with its rationale. Equations are numbered as in docs/background/estimators.md.

Each is *measured* on real answers, *assumed* as a prior, or *numerical*: a trade-off between time and accuracy that is
not part of the model.
"""

import numpy as np

# Priors on the population. All are assumed, and updated from the answers.
SIGMA_VARIANCE = 0.6  # of log sigma between volunteers; the real data sets range from 0.2 to 1.1
HOME_SHIFT = -0.7  # of log sigma: sigma halves in the home area
BLUNDER_RATES = np.array([0.003, 0.02, 0.055, 0.11, 0.2, 0.35, 0.6, 0.97])
BLUNDER_WEIGHTS = np.array([0.13, 0.19, 0.25, 0.22, 0.12, 0.055, 0.02, 0.015])  # a mean of one click in eight
SPAMMER_RATE = 0.8  # the blunder rate above which a volunteer counts as a spammer
PRIOR_VOLUNTEERS = 4  # pseudo-count of those priors
DIFFICULTY_VARIANCE = 0.3  # of its log; measured: 0.15 to 1.6
PRIOR_INFORMATION = (10.0, 15.0, 15.0)  # on the median sigma, the variance of difficulty and that of the tails
TAIL_VARIANCE = 0.3  # of the log of a click's own scale; measured: 0 to 1
TAIL_PENALTY = 0.02  # assumed: log likelihood per photo and unit of variance, as estimation noise mimics tails
PLACELESS_PRIOR = (0.1, 0.1, 0.8)  # the share of placeless photos; P("cannot place") if placeable; if placeless
PRIOR_PLACELESS = 5  # pseudo-count of that prior, in photos and in answers

# Misleading photos (5).
MISLEADING_SHARE = 0.08  # prior mean; measured: 0.01 to 0.25 on the data sets of human clicks
PRIOR_MISLEADING = 15  # assumed: its pseudo-count, in photos
MISLED_BETA = (3.0, 4.0)  # assumed: beta prior on the share of misled clicks; its mean is below one half
DECOY_SIGMAS = 5.0  # assumed: a decoy nearer than this is modelled as an offset

# The shared offset (6), in sigmas of the photo, before any photo is known (10). See benchmarks/real_crowds.py.
OFFSET_RATIO = 0.85  # measured: its median, which is 0.82 to 1.2 with any one set left out
MEASURED_SPREAD = 0.55  # of log sigma between the volunteers on whom it was measured
BASE_FAR_SHARE = 0.01  # assumed: of photos, those on which every click is far off, whatever the outliers
FAR_PER_OUTLIER_SCORE = 0.08  # increase of that share per squared outlier score; measured: 0.03 to 0.07
DISSENT_RATE = 0.1  # of clicks far from the mode, on a photo with that far share; chosen on the four real data sets
DISSENT_SHAPE = 0.2  # of the gamma distribution of a photo's factor on both; chosen likewise
OFFSET_PRIOR_STD, FAR_PRIOR_STD = 0.25, 0.5  # assumed: of the logs of the median ratio and the far share
PRIOR_DEGREES = 5  # assumed: of Student's t for those logs; heavy tails let a few known photos dominate
LOWER_TAIL_MASS = 0.2  # assumed: prior probability of a value below the measured one, zero included
ZERO_WEIGHT = 8  # assumed: prior weight of zero, relative to each other lower value
OFFSET_SPREADS = (0.25, 0.5, 1.0)  # of its log between photos; measured: 0.45 to 1
SPREAD_PRIOR = (0.7, 0.28, 0.02)  # assumed
KNOWN_SHIFTS = (0.0, -0.55, -1.1)  # assumed: of the log difficulty of photos known beforehand, as by a GPS tag
KNOWN_SHIFT_PRIOR = (0.9, 0.03, 0.07)  # assumed
KNOWN_SHIFT_SIGNIFICANCE = 0.01  # the probability of no shift below which they no longer check the precision
OFFSET_RATIOS = np.array([0.03, 0.2, 0.38, 0.7, 1.3, 2.5, 5.5, 15.0])  # numerical, as are the candidates below
OFFSET_MEDIANS = np.array([0.01, *np.geomspace(0.1, 5, 14)])
FAR_SHARES = np.array([0, *np.geomspace(0.002, 0.5, 9)])

# Uninformative clicks (3).
STATIONARY_CLICKS = 3  # assumed: identical clicks on different photos that exclude a volunteer from the initial sigma
RECENT_CLICKS = 16  # numerical: a volunteer's latest clicks that are searched for repeats
REPEAT_SHARE = 0.2  # assumed: of a volunteer's blunders, those that repeat an earlier one
REPEAT_SIGMAS = 0.1  # assumed: the minimum distance of equation (2) for repeats
COPY_ODDS_INCREASE = 3.0  # assumed: one volunteer in four accepts a wrong pin, so a copy quadruples the odds
COPY_INLIER_FACTOR = 0.01  # assumed: factor on the inlier odds of a copy that starts a component
COPY_SEARCH_DEPTH = 100  # numerical: a photo's latest clicks that are searched for identical coordinates
COPY_ROUNDING = 0.003  # of sigma squared: with finer rounding, clicks coincide by chance under once in 300

# Followers of an anchor (15). All are assumed; pairs are for another click and for a hint.
FOLLOWER_SHARES = (0.02, 0.05)  # prior means, of volunteers
PRIOR_FOLLOWERS = 20  # their pseudo-count, in volunteers
FOLLOW_RATE = 0.5  # of a follower's clicks that have an anchor
MAX_JITTER_SIGMAS = (0.45, 0.9)  # the widest scatter of a follower around the anchor, in typical sigmas
MAX_TYPICAL_SIGMA = 1.5  # in initial sigmas
MAX_FOLLOWER_RATIO = 3  # to independent volunteers; beyond it, sigma is taken to be overestimated instead
JITTER_RATIOS = (1 / 9, 1 / 3, 1.0)  # equally probable fractions of that

# Groups of agreeing accounts in a run. All are assumed.
AGREEMENT_SIGMAS = 2.8  # in typical sigmas; 86 % of the pairs of typical clicks are nearer
MIN_ISOLATED_CLICKS = 6  # of a minority group; two newcomers may agree on a few photos before others check them
MAX_UNCHECKED_CLICKS = 50  # without overlap with outsiders, after which an undisputed group is no longer isolated
GROUP_REPEAT_SIGMAS = 6.0  # in typical sigmas: a nearer click of the same isolated group is a repeat
GROUP_REPEAT_ODDS = 1e4  # that such a click is dependent; large enough to outweigh any fitted sigma
ISOLATED_TRUST = 0.5  # the factor on an isolated group's claim, as for an unconfirmed volunteer
DISPUTES_PER_AGREEMENT = 3  # a group joins the majority once it agrees with more than a quarter of its clicks
MAX_DISPUTES = 9  # so three agreements in a row always suffice

# The claim of a lone click in a run. All are assumed.
CONFIRMATION_RATIO = 5.0  # the likelihood ratio of inlier to blunder above which other evidence confirms a click
CLICKS_PER_CONFIRMATION = 12  # the unconfirmed clicks after which the claim is halved, per earlier confirmation
MAX_UNCONFIRMED_CLICKS = 30  # the limit of that number
DOUBT_GROWTH = 1.3  # of the odds against the claim, per unconfirmed click

# A model's guesses (13, 14). All are assumed, and updated from the measured guesses.
GUESS_SCALES = np.array([0.2, 0.7, 1.5, 3.5, 4, 8, 16, 40, 120, 400])  # in typical sigmas: hits, then misses
HIT_SCALE_COUNT = 4
PRIOR_GUESS_COUNTS = np.array([0.05, 1, 0.7, 0.25, 0.2, 0.3, 0.3, 0.3, 0.2, 0.2, 2])  # last: independent of the truth
FULLY_SHARED_FAR_SHARE = 0.1  # the far share at which a guess shares every distant error; chosen on `imageo`
CALIBRATION_SLOPES = (-0.5, 0, 0.5, 1, 1.5, 2.2, 3)  # of the logit of the hit rate on that of the confidence
CALIBRATION_INTERCEPTS = (-7, -5, -4, *np.arange(-3, 4.1, 0.5))
MIN_SUPPORTING_HIT_RATE = 0.05  # below it, a guess near a lone click does not count as a second opinion
NULL_STATE_PRIOR = 0.25
STATE_CHANGE_RATE = 0.01  # per block
GUESS_BLOCK_SIZE = 16  # also the fewest measured guesses before any counts; two blocks of answers separate two fits
MAX_MEASURED_GUESSES = 1024  # numerical: the latest ones

# The maps of photos and of blunders (3).
PRIOR_BLUNDERS = (4, 2)  # assumed: pseudo-counts of uniform blunders and of those that follow the photo map
MIN_HOTSPOT_SHARE = 0.03  # assumed: of all blunders; the most clicked city in a worldwide game has less
HOTSPOT_LEVELS = 2  # assumed: the number of finest levels at which blunders may cluster
MAP_LEVELS = 16  # numerical: halvings of the area, from the Earth down to 400 m
MIN_CELL_SIGMAS = 1.0  # assumed: the resolution of clicks
MIN_MAP_SIGMAS = 20  # assumed: the minimum side of the map, even if all photos have one position
INITIAL_MAP_SIGMAS = 50  # assumed: the side of the map before any click
TRIM_SHARE = 0.005  # assumed: of clicks on each side, trimmed before the map's bounds are set
MAP_MARGIN = 1.06  # assumed: factor on the trimmed extent
PRIOR_UNIFORM = 4  # assumed: pseudo-count of the uniform level, in photos
MIN_LEVEL_WEIGHT = 0.01  # numerical

# The rest is numerical.
GRID_STEP = 0.35  # between log sigmas; a narrower peak is interpolated
GRID = GRID_STEP * (np.arange(24) - 11.5)  # log sigmas around the crowd's median: a factor of 47 either way
NODE_LIMITS = (0.01, 0.09, 0.45, 1.2)  # the largest log-scale variances integrated with 1, 2, 3 and 5 nodes
CLICK_NODE_FACTOR = 0.4  # on a click's variance when counting its nodes, which multiply those of the difficulty
MAX_NODES = 7  # beyond the last limit
MAX_LEVEL_COMPONENTS = 35  # per difficulty node: five modes of MAX_NODES components
MIN_RELATIVE_WEIGHT = 0.02  # of a new component, relative to one that explains the same click
MIN_PROBABILITY = 1e-3  # components below this are pruned
MAX_MAHALANOBIS2 = 50.0  # the squared standardised distance beyond which a normal density is taken as 0
MAX_PEERS = 5  # other clicks that a click is compared with; more change a profile by about 1 %
MAX_FULL_UPDATE_ANSWERS = 2  # up to this many answers on a photo, a new one updates all clicks' likelihoods
BANDWIDTH_RATIO = 10.0  # mean-shift bandwidth in typical variances, so that separate modes are not averaged
MODE_EXTENT = 1.5  # the squared distance from a mode to the edge of its cluster, in bandwidths
MAX_SAMPLE_SIZE = 2500  # photos, clicks or volunteers used to fit the population
MAX_FIT_PHOTOS = 1000  # photos used for statistics that take several passes; a run uses half as many
MAX_FIT_CLICKS = 8  # per such photo
FINITE_DIFFERENCE_STEP = 0.03  # in log sigma and in the variances
MAX_SCORING_STEP = 0.5  # trust region of Fisher scoring
EM_STEPS = 12  # per outer iteration; the next one starts from the result
INITIAL_SIGMA_CLICKS = 5  # per photo
MAX_SIGMA_REDUCTION = 30  # factor below the initial sigma; identical clicks would otherwise drive sigma to 0
RESTART_RATIO = 2.0  # the fit restarts if the initial sigma changes by this factor
SETTLED_PHOTOS = 40  # with overlapping clicks; after a fit on so many, that factor is cubed
MAX_ITERATIONS = 15  # in batch mode
LARGE_TABLE_CLICKS, LARGE_TABLE_ITERATIONS = 50_000, 6  # later iterations take seconds and change little
CONVERGENCE_TOLERANCE = 0.01  # the mean absolute change of log sigma in an iteration
FIRST_FIT_CLICKS = 12  # overlapping clicks before the first fit of a run
FIT_GROWTH = 2.0  # factor on that count between two fits
AUDIT_GROWTH = 1.4  # of the answers to known photos, between two fits of the offset
MIN_START_HEIGHT = 0.3  # of the highest component's density: lower ones start no mean shift
RAYLEIGH_LIMIT = 1.5  # the squared standardised distance up to which Rice's distribution is taken as Rayleigh's
INITIAL_RADIUS_SIGMAS = 2.5  # the start of the search for the 90 % radius
RADIUS_BRACKET = 1.4  # within this ratio, the 90 % radius is interpolated
HOTSPOT_DENSITY_RATIO = 5.0  # blunder density over photo density above which the review reason is REPEATED
MIN_ITERATIONS = 2  # after a reset, since the first iteration has no maps
FIRST_AUDIT_CLICKS = 5  # answers on known photos before the first offset fit, and the minimum between fits
MAX_REEVALUATED_PINS = 250  # sample size for the corrected precision; its error is about 0.003
MAX_UPDATED_PHOTOS = 250  # the latest photos, at each fit of a run; updating all brings no measurable gain
