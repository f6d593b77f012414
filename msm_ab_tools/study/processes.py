"""The processes that `accelerate launch` started, if it did."""

import os
from datetime import timedelta
from typing import Any

_WORLD_SIZE_VARIABLES = ("WORLD_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")


class Processes:
    def __init__(self) -> None:
        self.rank, self.count = 0, 1
        self._state: Any = None
        if any(int(os.environ.get(name) or 1) > 1 for name in _WORLD_SIZE_VARIABLES):
            import torch
            from accelerate import PartialState

            # Every process joins now: one with nothing left to score would never load a model.
            on_cpu = not torch.accelerator.is_available()
            self._state = PartialState(cpu=on_cpu, timeout=timedelta(weeks=52))
            self.rank, self.count = self._state.process_index, self._state.num_processes

    def join(self) -> None:
        """Wait until every process is done."""
        if self._state is not None:
            self._state.wait_for_everyone()
            self._state.destroy_process_group()
