"""Simulate volunteers geolocating disaster photos in the first 72 hours."""

# The imports are lazy so that `first72 --help` does not load pandas and numba. "X as X" marks X as exported.
lazy from first72.dispatch.dispatcher import Dispatcher as Dispatcher
lazy from first72.dispatch.dispatcher import Task as Task
lazy from first72.errors import AgentError as AgentError
lazy from first72.errors import InputError as InputError
lazy from first72.estimators.assurance import Assurance as Assurance
lazy from first72.estimators.base import Answers as Answers
lazy from first72.estimators.base import Estimator as Estimator
lazy from first72.estimators.base import Locations as Locations
lazy from first72.estimators.base import Profiles as Profiles
lazy from first72.estimators.beliefs import Estimate as Estimate
lazy from first72.estimators.consensus import consensus as consensus
lazy from first72.estimators.robust.estimator import Robust as Robust
lazy from first72.geotagging.evaluation import evaluate as evaluate
lazy from first72.geotagging.model import Geotagger as Geotagger
lazy from first72.policies.adaptive.policy import Adaptive as Adaptive
lazy from first72.policies.base import Policy as Policy
lazy from first72.policies.board import Board as Board
lazy from first72.policies.board import Member as Member
lazy from first72.policies.board import Photo as Photo
lazy from first72.policies.board import Wait as Wait
lazy from first72.report.html import figures as figures
lazy from first72.report.html import write_report as write_report
lazy from first72.scenarios.custom_code import PhotoSource as PhotoSource
lazy from first72.scenarios.load import load_scenario as load_scenario
lazy from first72.scenarios.scenario import Scenario as Scenario
lazy from first72.sim.check import check_policy as check_policy
lazy from first72.sim.run import Run as Run
lazy from first72.sim.simulate import simulate as simulate
lazy from first72.sim.volunteer import TruePhoto as TruePhoto
lazy from first72.sim.volunteer import Volunteer as Volunteer
lazy from first72.studies.calibrate.calibration import Calibration as Calibration
lazy from first72.studies.calibrate.calibration import calibrate as calibrate
lazy from first72.studies.compare.compare import compare as compare
lazy from first72.studies.compare.reading import load_study as load_study
lazy from first72.studies.compare.study import Study as Study
lazy from first72.studies.forecast.forecast import forecast as forecast
lazy from first72.studies.forecast.result import Forecast as Forecast
lazy from first72.studies.paper.experiment import experiment as experiment
lazy from first72.studies.plan.planning import plan as plan
lazy from first72.studies.plan.result import Plan as Plan
lazy from first72.studies.replay.replay import Replay as Replay
lazy from first72.studies.replay.replay import replay as replay
lazy from first72.studies.sensitivity.analysis import sensitivity as sensitivity
lazy from first72.studies.sensitivity.result import Sensitivity as Sensitivity
lazy from first72.studies.shifts.planning import shifts as shifts
lazy from first72.studies.shifts.result import Shifts as Shifts
lazy from first72.studies.tune.result import Tuning as Tuning
lazy from first72.studies.tune.tuning import tune as tune

__all__ = [name for name in dir() if not name.startswith("_")]
