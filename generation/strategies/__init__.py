"""Strategies: how a problem becomes calls to the solver, and their replies one answer."""

from generation.strategies.attempt import Attempt, Plan, Question
from generation.strategies.catalogue import Catalogue
from generation.strategies.methods import METHODS
from generation.strategies.names import Name
from generation.strategies.policy import Policy
from generation.strategies.responder import LiveResponder
from generation.strategies.strategy import Strategy, attempt_all
from generation.strategies.trained import KnownRewrites, KnownScores
from generation.strategies.trials import Trials
