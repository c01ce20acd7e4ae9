"""Tasks that kill their own worker. They lie apart from the tests, which are slow for a worker to import."""

import os
import signal

from preprocess.stages.build import ShardTask


class DiesOnce(ShardTask):
    def entries(self, ticket=None):
        with (self.dataset.cache_root / "attempts").open("a") as attempts:
            attempts.write(self.shard.name + "\n")
        for entry in super().entries(ticket):
            yield entry
            if entry[0] == "08/000000" and not (died := self.dataset.cache_root / "died").exists():
                died.touch()
                os.kill(os.getpid(), signal.SIGKILL)


class AlwaysDies(ShardTask):
    def entries(self, ticket=None):
        os.kill(os.getpid(), signal.SIGKILL)
