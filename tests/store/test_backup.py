import shutil
import sqlite3
import threading

import pytest

from rbmwatch.errors import UserError
from rbmwatch.store import Store, backup
from rbmwatch.store.backup import back_up, home_of


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "state", create=True) as store:
        yield store


def test_each_backup_of_a_busy_store_is_whole_and_replaces_the_last(store, tmp_path):
    done, keys = threading.Event(), [f"key{n}" for n in range(20)]

    def write(store, turn):
        with store.transaction():
            for key in keys:
                store.put(key, b"%d " % turn * 5000)

    def keep_writing():
        with Store(store.folder) as own:
            for turn in range(1, 10**9):
                write(own, turn)
                if done.is_set():
                    return

    write(store, 0)
    store.submit(b"a command to the original")
    writer, seen = threading.Thread(target=keep_writing), set()
    writer.start()
    try:
        while len(seen) < 8 and writer.is_alive():
            back_up(store.folder, tmp_path / "copy")
            with Store(tmp_path / "copy", check=True) as copy:
                (content,) = {copy.get(key) for key in keys}
                assert not copy.requests()
            seen.add(content)
    finally:
        done.set()
        writer.join()
    assert len(seen) == 8
    assert (tmp_path / "copy/rbmwatch.db").stat().st_mode & 0o777 == 0o600


def test_nothing_but_an_unused_backup_is_overwritten(store, tmp_path):
    back_up(store.folder, tmp_path / "used")
    with Store(tmp_path / "used") as used:
        used.put(backup.HOME, home_of(used.folder))
    (tmp_path / "other").mkdir()
    (tmp_path / "other/rbmwatch.db").write_text("something else")
    for target in (store.folder, tmp_path / "used", tmp_path / "other"):
        with pytest.raises(UserError, match="choose another folder"):
            back_up(store.folder, target)
    with pytest.raises(UserError, match="cannot write the backup"):
        back_up(store.folder, tmp_path / "other/rbmwatch.db/below")


def test_a_backup_is_replaced_only_by_its_own_store_or_one_restored_from_it(store, tmp_path):
    target = tmp_path / "copy"

    def refused(folder):
        before = (target / "rbmwatch.db").read_bytes()
        with pytest.raises(UserError, match="backup of another store"):
            back_up(folder, target)
        return (target / "rbmwatch.db").read_bytes() == before

    store.put(backup.CLIENT_ID, "first")
    back_up(store.folder, target)
    with Store(tmp_path / "other", create=True) as other:
        assert refused(other.folder)
    store.put(backup.CLIENT_ID, "a new store in the old one's place")
    assert refused(store.folder)
    restored = shutil.copytree(target, tmp_path / "restored")
    for _ in range(2):
        back_up(restored, target)
    with pytest.raises(UserError, match="is a file"):
        back_up(restored, target / "rbmwatch.db")


def test_a_damaged_store_leaves_the_last_backup_as_it_was(tmp_path):
    with Store(tmp_path / "state", create=True) as store:
        store.put("large", b"x" * 200_000)
    back_up(store.folder, tmp_path / "copy")
    before = (tmp_path / "copy/rbmwatch.db").read_bytes()
    with (store.folder / "rbmwatch.db").open("r+b") as file:
        file.seek(-100_000, 2)
        file.write(b"\xff" * 50_000)
    with pytest.raises(sqlite3.DatabaseError):
        back_up(store.folder, tmp_path / "copy")
    assert (tmp_path / "copy/rbmwatch.db").read_bytes() == before
    assert not list((tmp_path / "copy").glob(".*"))


def test_a_disk_image_on_another_machine_is_a_copy(store, tmp_path, monkeypatch):
    monkeypatch.setattr(backup, "_MACHINE_ID", tmp_path / "machine-id")
    without = home_of(store.folder)
    (tmp_path / "machine-id").write_text("a")
    here = home_of(store.folder)
    (tmp_path / "machine-id").write_text("b")
    assert len({without, here, home_of(store.folder)}) == 3
