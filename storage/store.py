"""Everything that trtq keeps, behind one handle."""

from trtq.shared.settings import Settings
from trtq.storage.artifacts import Artifacts
from trtq.storage.baselines import Baselines
from trtq.storage.caches import Caches
from trtq.storage.database import Database
from trtq.storage.fleet import Fleet
from trtq.storage.leases import Leases
from trtq.storage.lists import Listings
from trtq.storage.matrix import Matrix
from trtq.storage.names import Names
from trtq.storage.overview import Overview
from trtq.storage.plans import Plans
from trtq.storage.queue import Queue
from trtq.storage.records import Records
from trtq.storage.schedules import Schedules
from trtq.storage.schema import ensure_current
from trtq.storage.tokens import Tokens


class Store:
    def __init__(self, settings: Settings, pool_size: int = 5) -> None:
        self.database = database = Database(settings.database_url, pool_size=pool_size)
        try:
            ensure_current(database)
        except BaseException:
            database.close()
            raise
        self.artifacts = Artifacts(database, settings)
        self.baselines = Baselines(database)
        self.caches = Caches(database, self.artifacts)
        self.fleet = Fleet(database, settings.lease)
        self.leases = Leases(database, settings.lease)
        self.lists = Listings(database)
        self.matrix = Matrix(database)
        self.names = Names(database)
        self.overview = Overview(database)
        self.plans = Plans(database)
        self.queue = Queue(database)
        self.records = Records(database)
        self.schedules = Schedules(database)
        self.tokens = Tokens(database)

    def keeps_files_of(self, job_id: str) -> bool:
        """Whether gc has left all that a search needs to run a job again."""
        return self.overview.keeps(*self.records.spec(job_id).hashes)
