"""Language models: their backends, behind one reply cache and one budget."""

from generation.llm.cache import Cache, digest
from generation.llm.chat import CallFailed, Expected, Message, Reply, Usage, user_turn
from generation.llm.model import LanguageModel
from generation.llm.models import Models
from generation.llm.stages import Stages
