"""A Recognizer in other processes. Each case is a program of its own, since its exit matters."""

import os
import pickle
import signal
import subprocess
import sys
import weakref

import pytest

from sar_runtime import BackendError, Recognizer
from sar_runtime.backends import portable

forks = pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
PRELUDE = """
import multiprocessing, os, sys, threading, time
import numpy as np
from sar_runtime import BackendError, Recognizer

model, backend = sys.argv[1:]
chips = list(np.random.default_rng(0).random((12, 64, 64)))

def in_child(work):
    if not (child := os.fork()):
        work()
        sys.exit()
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code == 0, f"the child ended with {code}"

def at_rest():
    recognizer = Recognizer(model, backend, 2, spin=False, keep=0.6, scale="power")
    recognizer.predict_batch(chips)
    time.sleep(0.3)  # Its threads fall asleep, which is when they are hard to join.
    return recognizer

if __name__ == "__main__":
"""


@pytest.fixture(params=["cpu", "openvino"])
def backend(request):
    if request.param == "openvino":
        from sar_runtime.backends import ov

        try:
            ov._import_openvino()
        except ImportError:
            pytest.skip("needs openvino")
    return request.param


@pytest.fixture
def program(model, tmp_path):
    def run(body, backend="cpu"):
        script = tmp_path / "program.py"
        script.write_text(PRELUDE + body)
        command = [sys.executable, script, model, backend]
        with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as process:
            try:
                log = process.communicate(timeout=120)[1].decode()
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                raise
        assert process.returncode == 0, log
        assert "Traceback" not in log

    return run


@forks
def test_a_forked_child_may_exit_close_or_predict(program, backend):
    body = """
        recognizer = at_rest()
        expected = recognizer.predict(chips[0]), recognizer.predict_batch(chips)

        def predict():
            assert (recognizer.predict(chips[0]), recognizer.predict_batch(chips)) == expected

        in_child(lambda: None)
        in_child(recognizer.close)
        in_child(lambda: (predict(), in_child(predict), recognizer.close()))
        predict()
    """
    program(body, backend)


@forks
def test_a_child_may_open_what_its_parent_has_closed(program, backend):
    program("    at_rest().close(); in_child(lambda: at_rest().close())", backend)


@forks
def test_a_fork_while_another_thread_holds_the_lock_and_a_recognizer_of_its_own(program, backend):
    body = """
        recognizer, local, held = at_rest(), threading.local(), threading.Barrier(2)

        def hold():
            local.recognizer = at_rest()
            with recognizer.backend._lock, recognizer._portable._lock():
                held.wait()
                held.wait()

        threading.Thread(target=hold).start()
        held.wait()
        in_child(recognizer.close)
        in_child(lambda: recognizer.predict(chips[0]))
        held.wait()
    """
    program(body, backend)


@forks
def test_a_fork_waits_for_the_run_in_progress(program):
    body = """
        recognizer = Recognizer(model, "CPUExecutionProvider")
        running, ended = threading.Event(), []
        recognizer.backend._run = lambda *_: (running.set(), time.sleep(0.2), ended.append(1))
        batch = np.ones((1, 1, *[recognizer.description.chip.size] * 2), np.float32)
        threading.Thread(target=recognizer.backend.run, args=(batch, [])).start()
        running.wait()
        in_child(lambda: sys.exit(not ended))
        recognizer.close()
    """
    program(body)


@forks
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_pool_answers_as_its_parent_does(program, backend, method):
    body = f"""
        recognizer = at_rest()
        expected = list(map(recognizer.predict, chips))
        assert expected != list(map(Recognizer(model, backend).predict, chips))
        with multiprocessing.get_context("{method}").Pool(2) as pool:
            assert pool.map(recognizer.predict, chips, 1) == expected
            pool.close()
            pool.join()
    """
    program(body, backend)


@forks
def test_a_gpu_after_a_fork_is_an_error_that_reaches_the_caller(program):
    body = """
        from sar_runtime import backends

        backends.BACKENDS["cuda"] = backends.BACKENDS["cpu"]
        recognizer = Recognizer(model, "cuda")

        def refused(predict):
            try:
                predict(chips[0])
            except BackendError as error:
                return "spawn or forkserver" in str(error)

        in_child(lambda: sys.exit(not refused(recognizer.predict)))
        in_child(lambda: Recognizer(model, "cpu").predict(chips[0]))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert refused(lambda chip: pool.map(recognizer.predict, [chip]))
        assert not refused(recognizer.predict)
    """
    program(body)


def copy(recognizer):
    return pickle.loads(pickle.dumps(recognizer))


@pytest.fixture
def opened(monkeypatch):
    """Weak references to the back ends that are opened during the test."""
    references, real = [], portable.open_backend

    def record(*arguments, **settings):
        references.append(weakref.ref(backend := real(*arguments, **settings)))
        return backend

    monkeypatch.setattr(portable, "open_backend", record)
    monkeypatch.setattr(portable.PortableBackend, "_spares", {})
    return references


def test_a_copy_keeps_its_settings_and_needs_no_file(make_model, chip):
    model = make_model()
    with Recognizer(model, "cpu", 3, keep=0.8, batch=5) as recognizer:
        model.unlink()
        other = copy(recognizer)
    assert [other.predict(chip(s)).decision for s in (39, 40)] == ["unknown", "known"]
    assert (other.batch, other.backend.device) == (5, recognizer.backend.device)
    with pytest.raises(BackendError, match="closed"):
        copy(recognizer).predict(chip(50))


def test_one_copy_after_another_opens_one_back_end(tiny, chip, opened):
    recognizer = Recognizer(tiny)
    assert [copy(recognizer).predict(chip(s)).score for s in range(2, 20)] == list(range(2, 20))
    assert len(opened) == 2


def test_closing_a_copy_leaves_the_others_open(tiny, chip, opened):
    recognizer = Recognizer(tiny)
    first, second = copy(recognizer), copy(recognizer)
    assert first.predict(chip(50)) == second.predict(chip(50))
    first.close()
    del first
    assert [r.predict(chip(50)).score for r in (second, copy(recognizer), recognizer)] == [50] * 3


def test_copies_of_many_models_keep_apart_and_few_stay_open(make_model, chip, opened):
    for index in range(8):
        recognizer = Recognizer(make_model(evidential=index % 2 == 0, arch=str(index)))
        assert copy(recognizer).predict(chip(50)) == recognizer.predict(chip(50))
    del recognizer
    assert sum(reference() is not None for reference in opened) == 4
