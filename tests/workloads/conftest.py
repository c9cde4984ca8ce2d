import pytest

from pagecrypt.postgres import cluster
from pagecrypt.postgres.installation import default_installation
from pagecrypt.postgres.setup import ServerSetup


@pytest.fixture
def one_server(open_dir):
    """For tests in which the version of PostgreSQL plays no part."""
    setup = ServerSetup(default_installation(), open_dir / "setup", settings={"fsync": "off"})
    setup.account.make_folder(setup.folder)
    cluster.initdb(setup, setup.folder / "data")
    with cluster.started(setup, setup.folder / "data", discard=True) as running:
        yield running
