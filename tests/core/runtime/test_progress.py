from itertools import count

from geoid_core.runtime import progress


def test_a_long_stage_says_once_how_long_it_will_take_and_a_short_one_never(monkeypatch, capsys):
    clock = count(1000, 3)
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    assert list(progress.track(range(203), "Long")) == list(range(203))
    list(progress.track(range(8), "Short"))
    said = [line for line in capsys.readouterr().out.splitlines() if "about" in line]
    assert said == ["Long: about 10 min to go."]
