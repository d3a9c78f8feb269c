import pytest

from tests.door.doors import Door


@pytest.fixture(scope="module")
def two_doors(shared_pipeline):
    with Door(shared_pipeline.kafka) as first, Door(shared_pipeline.kafka) as second:
        yield first, second


@pytest.fixture
def door(two_doors, running):
    return two_doors[0]


@pytest.fixture
def other_door(two_doors, running):
    return two_doors[1]
