import itertools

import pytest
from column_site import Site, configured, served

from pagecrypt.variants.columns import Columns

_schema_numbers = itertools.count()


@pytest.fixture(scope="module")
def site(installation):
    """A server with a key holder."""
    with configured(installation, Columns()) as setup, served(setup) as server:
        yield Site(server)


@pytest.fixture
def connection(site):
    """A session that creates its tables in a schema of its own."""
    schema = f"test_{next(_schema_numbers)}"
    with site.server.connect(options=f"-c search_path={schema},public") as session:
        session.execute(f"CREATE SCHEMA {schema}")
        yield session
