import pytest

from gbm_cds.domain.errors import InvalidInputError
from tests.support.requirements import skip_or_fail


@pytest.fixture(scope="session")
def encoder():
    from gbm_cds.slide.encoding.hub import get_encoder_directory

    try:
        return get_encoder_directory("resnet50")
    except InvalidInputError:
        skip_or_fail("needs the slide encoder, which `gbm-cds models fetch` downloads")
