from unmar._linalg import threads


def test_the_stated_threads_hold_for_a_blas_that_is_not_found(monkeypatch):
    """As with Apple's Accelerate. The search is made only once."""
    searches = []

    class NoneFound(threads.ThreadpoolController):
        def __init__(self):
            searches.append(self)
            self.lib_controllers = []

    monkeypatch.setattr(threads, "ThreadpoolController", NoneFound)
    monkeypatch.setattr(threads, "usable_cores", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    hold = threads._BlasHold()
    for _ in range(2):
        assert hold.enter() == 3
        hold.leave()
    assert len(searches) == 1
