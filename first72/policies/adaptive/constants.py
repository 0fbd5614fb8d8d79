"""The constants of `adaptive`. All are assumed or tuned in simulation; none is measured on people."""

# The precision target and the release threshold.
ASSUMED_TARGET = 0.90  # the default while no known photo checks the estimator's claims
CHECKED_TARGET = 0.95
CHECKING_PHOTOS = 15  # known photos that yield the ten pins that a check needs
MIN_P_WITHIN = 0.5  # no pin is released that is more likely wrong than right
REASSESSMENT_ERROR = 0.003  # of the pins' precision as the estimator reassesses it, which is from a sample
THRESHOLD_GAP = 0.025  # below the target, with no slack: the pins above the threshold average more than it
SLACK_HORIZON_PINS = 100.0  # the number of future pins over which slack is spent, at the start
SLACK_HORIZON_GROWTH = 0.05  # per released pin, as the estimator's revisions grow with their number
MIN_WITHHELD_COUNT = 50  # unreleased photos with answers, from which the remark reports them
THRESHOLD_STEP = 0.02  # the fall of the threshold after which waiting photos are checked against it

# The value of an answer.
LOG_ERROR_VARIANCE = 0.4  # of a pin's log error at a known sigma: π² / 24 for a normal error
DIFFICULTY_INFORMATION = 3.0  # about log difficulty, in each click after the first
RESIDUAL_RISK = 0.035  # that a position is a decoy although nobody disputes it; each confirmation halves it
MIN_OWN_VARIANCE_SHARE = 0.25  # of a pin's variance: the part that more clicks can always reduce
PAYOFF_SMOOTHING = 0.1  # as a share of 1 - threshold; it stands for the answers beyond the lookahead
EXPLORATION_WEIGHT = 2.5  # in prices, per unit of variance of a volunteer's log sigma
MIN_EXPLORATION_PRICE = 0.05  # a crowd whose answers seem to gain nothing may only be unmeasured
DEFAULT_ANSWER_COST = 0.002
WARMUP_ANSWERS = 100  # before `answer_cost` applies: gains seem tiny until overlapping answers show the crowd's sigma

# Assignment.
SURPLUS_WEIGHT = 0.7  # the share of a photo's gain above the price that another volunteer would realise anyway
CANDIDATE_COUNT = 4  # photos evaluated per request and heap, and as many in the volunteer's home area
HOME_SEARCH_DEPTH = 400  # heap entries searched for photos in a home area
HALF_LIFE_HOURS = 150.0  # of a pin's value, with order=newest
AUDIT_RATE = 2.5  # known photos assigned, per square root of the answer count
BUDGET_AUDIT_RATE = 0.8  # the same under a budget, where each of their answers displaces another
PLACELESS_LIMIT = 0.03  # a photo is given up once its priority times its probability of having a position is lower
HOLD_SHARE = 0.5  # of `fresh_hours`: the longest that a releasable pin waits for another answer
REVIEW_GROWTH = 1.4  # of the answers or the audited photos, between two reviews of all open photos
MIN_REVIEW_INTERVAL = 5  # in answers or audited photos

# Budgets.
SUPPLY_DISCOUNT = 0.6  # of the request rate so far that is expected to last, since crowds dwindle
MIN_ADMITTED_SHARE = 0.2  # of requests, under the scarcest budget
MAX_REFUSALS = 10  # in a row
REQUEST_WINDOW = 200  # recent requests whose gains set the budget's price
