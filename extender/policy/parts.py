"""The parts of the policy, each given the others that it needs."""

from extender.policy.admission import Admissions
from extender.policy.avoidance import Avoidance
from extender.policy.bans import Bans
from extender.policy.blackholes import BlackHoles
from extender.policy.debts import Debts
from extender.policy.evictions import Evictions
from extender.policy.flights import Flights
from extender.policy.holds import Holds
from extender.policy.memory import Memory
from extender.policy.notices import Notices
from extender.policy.pacing import Pacing
from extender.policy.settings import Settings
from extender.policy.state import State
from extender.policy.wakeups import Wakeups


class Parts:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.state = state = State()
        self.notices = notices = Notices()
        self.wakeups = wakeups = Wakeups()
        self.bans = bans = Bans(settings.tabu, state, notices, wakeups)
        self.pacing = Pacing(settings.tabu, state, bans, notices, wakeups)
        self.black_holes = BlackHoles(settings.tabu, state, bans)
        self.memory = Memory(settings.tabu, state, bans, notices)
        self.avoidance = Avoidance(settings.tabu, state, notices)
        self.admissions = Admissions()
        self.debts = Debts(settings.daemons, state, self.admissions)
        self.flights = Flights(wakeups)
        self.holds = Holds(state, self.debts, self.flights, notices, wakeups)
        self.evictions = Evictions(settings.daemons, state)
