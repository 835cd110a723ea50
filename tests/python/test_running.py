"""The GIL, progress, Ctrl-C and exceptions, for every kind of solve."""

import _thread
import multiprocessing
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from recipes import ring_graph, small_geometry, small_scene

import piazzi


def solve_problem(**options):
    problem = piazzi.Problem()
    problem.add_residuals(lambda x: np.exp(x) - 5, problem.add_variables([0.0]))
    return problem.solve(**options)


SOLVES = {
    "bundle": lambda **options: piazzi.bundle_adjust(*small_scene(), **options),
    "graph": lambda **options: piazzi.solve_pose_graph(ring_graph()[0], start="given", **options),
    "problem": solve_problem,
    "scan": lambda **options: piazzi.reconstruct(
        piazzi.tomography.simulate_scan(small_geometry())[0], method="cgls", **options
    ),
    "image": lambda **options: piazzi.deconvolve(
        np.random.default_rng(1).random((24, 24)), 1, **options
    ),
}


def endless(**options):
    """A solve of minutes, unless something stops it."""
    geometry = piazzi.tomography.orbit(np.linspace(0, 3, 60), 64)
    return piazzi.reconstruct(
        np.ones((60, 64)), geometry, method="sirt", max_iterations=10**6, **options
    )


class OwnError(Exception):
    pass


@pytest.mark.parametrize("kind", SOLVES)
def test_a_callback_sees_each_iteration_and_may_stop(kind, capsys):
    seen = []
    result = SOLVES[kind](
        callback=lambda step: seen.append(step) or step.number == 1, progress=True
    )
    assert result.summary.termination == "interrupted"
    assert [step.cost for step in seen] == [step.cost for step in result.summary.iterations]
    assert len(capsys.readouterr().out.splitlines()) == len(seen)


@pytest.mark.parametrize("kind", SOLVES)
@pytest.mark.parametrize(
    "error", [OwnError(1), ValueError("mine"), MemoryError(), KeyboardInterrupt()]
)
def test_an_exception_in_a_callback_comes_back_as_itself(kind, error):
    def fail(step):
        if step.number == 1:
            raise error

    with pytest.raises(type(error)) as caught:
        SOLVES[kind](callback=fail)
    assert caught.value is error
    assert caught.traceback[-1].name == "fail"
    assert SOLVES[kind]().summary.termination != "interrupted"


@pytest.mark.parametrize("failing_call", range(2, 7))
def test_an_exception_in_a_residual_comes_back_as_itself(failing_call):
    error, calls = OwnError(), []

    def residual(x):
        calls.append(1)
        if len(calls) == failing_call:
            raise error
        return np.exp(x) - 5

    with pytest.raises(OwnError) as caught:
        piazzi.least_squares(residual, 0, trace=False)
    assert caught.value is error
    calls.clear()
    problem = piazzi.Problem()
    x = problem.add_variables([0.0])
    problem.add_residuals(residual, x, trace=False)
    with pytest.raises(OwnError):
        problem.solve()
    assert x.values[0] == 0
    problem.solve()
    assert x.values[0] == pytest.approx(np.log(5))


@pytest.mark.parametrize(
    "press", [lambda: signal.raise_signal(signal.SIGINT), _thread.interrupt_main]
)
def test_ctrl_c_stops_a_solve(press):
    """The timer's thread runs only because the solve has let go of the GIL."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            threading.Timer(0.1, press).start()
            endless()
        assert solve_problem().summary.termination == "converged"
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
    finally:
        signal.signal(signal.SIGINT, before)


def test_a_handler_that_does_not_raise_gets_the_best_point_so_far():
    caught = []
    before = signal.signal(signal.SIGINT, lambda *_: caught.append(1))
    try:
        summary = endless(
            callback=lambda step: step.number == 3 and signal.raise_signal(signal.SIGINT)
        ).summary
    finally:
        signal.signal(signal.SIGINT, before)
    assert (caught, summary.termination) == ([1], "interrupted")
    assert summary.final_cost < summary.initial_cost


def test_a_long_solve_shows_progress_on_a_terminal_only(capsys, monkeypatch):
    endless(time_limit_seconds=0.3)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    endless(time_limit_seconds=0.3, progress=False)
    assert capsys.readouterr() == ("", "")
    endless(time_limit_seconds=0.3)
    assert "cost" in capsys.readouterr().err


def test_solves_in_several_threads_and_within_each_other():
    expected = {kind: solve().summary.final_cost for kind, solve in SOLVES.items()}

    def cost(kind):
        return SOLVES[kind](callback=lambda _: solve_problem()).summary.final_cost

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(cost, [*SOLVES] * 3)) == [*expected.values()] * 3
    assert cost("bundle") == expected["bundle"]


def threaded_cost(_):
    return piazzi.bundle_adjust(
        *piazzi.generate_scene(), max_iterations=2, device="cpu"
    ).summary.final_cost


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_solve():
    expected = threaded_cost(0)
    time.sleep(0.05)  # The workers go to sleep, as they have by the time a program forks.
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map_async(threaded_cost, [0]).get(timeout=120) == [expected]


def run_script(body):
    start = f"import sys; sys.path = {sys.path}\nimport os, signal, threading, time, piazzi\n"
    done = subprocess.run(
        [sys.executable, "-Bc", start + body], capture_output=True, timeout=300, check=False
    )
    assert done.returncode == 0, done.stderr


IN_A_DAEMON = """
import numpy as np
scene = piazzi.generate_scene(cameras=10, points=300)
problem = piazzi.Problem()
problem.add_residuals(lambda x: time.sleep(0.001) or np.exp(x), problem.add_variables([0.0]))
started = threading.Event()
def work():
    while True:
        {}
        started.set()
threading.Thread(target=work, daemon=True).start()
started.wait()
time.sleep(0.02)
"""


@pytest.mark.parametrize(
    "solve",
    [
        "piazzi.bundle_adjust(*scene)",
        "piazzi.bundle_adjust(*scene, callback=lambda step: time.sleep(0.001))",
        "piazzi.least_squares(lambda x: time.sleep(0.001) or np.exp(x) - 2, [0.0])",
        "problem.solve()",
    ],
)
def test_the_interpreter_may_exit_while_a_daemon_solves(solve):
    run_script(IN_A_DAEMON.format(solve))


def test_a_child_can_solve_though_another_thread_solved_during_the_fork():
    solve = "piazzi.bundle_adjust(*scene, linear_solver='sparse_cholesky', ordering='metis')"
    forks = f"""
for _ in range(10):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        {solve}
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""
    run_script(IN_A_DAEMON.format(solve) + forks)
