import pytest

from tests.support.patient_store import PatientStore


@pytest.fixture
def store(tmp_path):
    return PatientStore(tmp_path)
