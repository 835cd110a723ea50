"""A batch of residuals from a user's function: traced if that can be, and else called in Python."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from . import _checks, _core
from ._array_libraries import library_of
from ._checks import Array
from ._functions import Function, definition_of
from ._trace.tape import Recording, UntraceableError
from ._trace.tracing import Argument, BatchFunction, data_table
from ._variables import Selection, numbered


class FunctionResiduals:
    """It keeps alive all that the extension borrows."""

    def __init__(
        self,
        name: str,
        residual: Callable[..., Array],
        jacobian: Callable[..., Any] | None,
        slots: Sequence[Selection],
        data: Array,
        trace: bool,
    ) -> None:
        _checks.function("residual", residual)
        if jacobian is not None:
            _checks.function("jacobian", jacobian)
        self._name, self._slots, self._data = name, slots, data
        count = len(slots[0].indices)
        arguments = [
            Argument(each.variables._rows, each.indices, shared=each.single) for each in slots
        ]
        if data is not None:
            arguments.append(Argument(data, per_row=tuple(data.shape[:1]) == (count,)))
        self._own_data = [each.array for each in arguments[len(slots) :] if each.per_row]
        self._batch = BatchFunction(residual, jacobian, arguments, len(slots), count)
        self.recording: Recording | None = None
        self.table: Array = None  # The data of the recording.
        self.cause: UntraceableError | None = None  # Why it is not traced, if it was meant to be.
        self.rows = 0
        if trace and count > 0:
            self._trace()
        else:
            self._fall_back(None)

    def _trace(self) -> None:
        try:
            recording = self._batch.trace(self.recording)
        except UntraceableError as error:
            cause = error.with_traceback(None)
        else:
            self._require_rows(len(recording.values))
            self.recording = recording
            return
        self._fall_back(cause)

    def _require_rows(self, rows: int) -> None:
        if self.rows not in (0, rows):
            where = definition_of(self._batch.function)
            raise ValueError(
                f"what residual{where} returns must still have {self.rows} rows, not {rows}"
            )
        self.rows = rows

    def _fall_back(self, cause: UntraceableError | None) -> None:
        batch, slots = self._batch, [each._on_host() for each in self._slots]
        data = None if self._data is None else _checks.reals("data", self._data)
        function = Function(batch.function, batch.jacobian, slots, data)
        self._require_rows(function.rows)
        if cause is not None:
            batch.require_separate_rows("residual", cause)
        self._python = function.evaluate, None if batch.jacobian is None else function.differentiate
        self._host_slots, self.recording, self.cause = slots, None, cause

    def add_to(self, core: _core.Problem) -> int:
        if self.recording is None:
            return core.add_function(self.rows, self._python, numbered(*self._host_slots))
        self.table = data_table(self._own_data, self.recording, self._batch.count)
        return core.add_traced(
            self.recording.core, library_of(self.table).lend(self.table), numbered(*self._slots)
        )

    def refresh(self, core: _core.Problem, number: int, solving: bool) -> None:
        """Traces the function again, since what it has captured may have changed."""
        if (old := self.recording) is None:
            return
        self._trace()
        new = self.recording
        if new is None or new.inputs != old.inputs:
            if solving:
                cause, self.recording, self.cause = self.cause or "it reads other arrays", old, None
                raise RuntimeError(
                    f"the callback has changed {self._name} so that {cause}; "
                    "add it with trace=False"
                )
            core.replace_function(number, self.add_to(core))
            return
        if not new.same_function(old):
            core.retrace(number, new.core)
        if new.captured is not None:
            self.table[:] = data_table(self._own_data, new, self._batch.count)

    def give_up_derivatives(self, core: _core.Problem, number: int) -> bool:
        """Changes from exact derivatives to differences. False if it had none."""
        if self.recording is None or self._batch.jacobian is not None:
            return False
        where = definition_of(self._batch.function)
        self._fall_back(UntraceableError(f"its exact derivatives are not finite{where}"))
        core.replace_function(number, self.add_to(core))
        return True

    def warnings(self, core: _core.Problem, number: int) -> list[str]:
        if self.recording is None:
            return (
                [] if self.cause is None else [f"{self._name} runs in Python, since {self.cause}"]
            )
        reason = core.why_not_on_gpu(number)
        return [f"{self._name} is evaluated on the CPU, since {reason}"] if reason else []
