import pytest

from tests.analytics.records import new_deployment


@pytest.fixture
async def settings(bootstrap):
    """Topics with no worker, for made-up records."""
    return await new_deployment(bootstrap)
