from tests.support.plant import Plant
from tests.support.server import Server
from tests.support.waiting import eventually


def test_the_log_is_copied_into_the_file_and_the_server_keeps_its_lock_on_it(tmp_path):
    with Server(tmp_path / "db", tmp_path) as server:
        plant = Plant(server)
        eventually(lambda: plant.part.encode() in (tmp_path / "db").read_bytes())
        plant.put(1)
        assert server.sql("SELECT count(*) FROM ledger") == [(2,)]
        assert (tmp_path / "db-wal").exists()  # whoever believes that it is the last to close removes this
        server.kill()
        server.start()
        assert plant.on_hand() == "1"
