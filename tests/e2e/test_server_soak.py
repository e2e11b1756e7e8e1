"""The short version of soak.py."""

from soak import soak


def test_sixty_four_unruly_clients():
    figures = soak(seconds=15, pause=0.5, conversations=12)
    print(figures)
    assert all(figures.get(name) for name in ["ask", "leave", "garble", "dawdle", "oversize", "babble"])
    assert figures["disconnects noticed"] and figures["tokens reused"]
    # Threads' heaps are still filling. A body or a conversation kept for each request would be far more.
    assert figures["MiB by quarter"][3] < 1.25 * figures["MiB by quarter"][1] + 16
