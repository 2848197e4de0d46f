from concurrent.futures import ThreadPoolExecutor

import pytest

from geoid_core.editing.history import History
from geoid_core.editing.look import Edit, Invert, read_look
from geoid_core.errors import GeoidError

EDITS = [Edit(selection=(Invert(),), roughness=k / 20) for k in range(20)]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "edits.json"


def test_two_viewers_keep_each_others_work(file):
    first, second = History(file), History(file)
    first.add(EDITS[0])
    first.relight(env_map="sun")
    second.add(EDITS[1])
    second.relight(rotation=30)
    first.undo()
    look = read_look(file)
    assert (look.edits, look.light.env_map, look.light.rotation) == ((EDITS[1],), "sun", 30)
    first.redo()
    assert second.refresh() and second.look.edits == (EDITS[1], EDITS[0])


def test_changes_at_the_same_moment_all_arrive(file):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda edit: History(file).add(edit), EDITS))
    assert set(read_look(file).edits) == set(EDITS)


def test_a_file_that_is_broken_by_hand_is_not_replaced(file):
    history = History(file)
    file.write_text('{"edits": [')
    with pytest.raises(GeoidError, match="not valid JSON"):
        history.add(EDITS[0])
    assert file.read_text() == '{"edits": ['


def test_without_leave_to_save_changes_show_but_nothing_is_written(file):
    history = History(file, may_save=lambda: False)
    history.add(EDITS[0])
    assert not history.refresh() and history.look.edits == (EDITS[0],)
    assert not any(file.parent.iterdir())


def test_what_a_visitor_did_is_not_saved_once_the_viewer_is_private_again(file):
    history = History(file, may_save=lambda: is_private)
    is_private = True
    history.add(EDITS[0])
    is_private = False
    history.undo()
    is_private = True
    history.relight(rotation=1)
    assert read_look(file).edits == (EDITS[0],)
