import pytest

from gradclinic_worker.model.errors import DeviceUnavailableError
from gradclinic_worker.sandbox import gpus


@pytest.fixture(scope="session", autouse=True)
def card():
    try:
        return gpus.find_files()[0]
    except DeviceUnavailableError as error:
        pytest.skip(str(error))
