"""What all the calls to one endpoint have in common, worked out once for each catalog."""

from dataclasses import dataclass

from hornbill.errors import HornbillError
from hornbill.server.service import Service
from hornbill.server.service.admission import ModelAdmission
from hornbill.server.service.jobs import Api, BatchReader, Endpoint
from hornbill.server.service.recorder import Recording


@dataclass(slots=True, eq=False)
class Lane:
    api: Api
    admission: ModelAdmission
    recording: Recording | None
    read_batch: BatchReader | None = None


def lane_of(service: Service, endpoint: Endpoint | None) -> Lane:
    catalog = service.catalog
    if known := catalog.lanes.get(endpoint):
        return known  # type: ignore[no-any-return]
    assert endpoint
    api, target = endpoint
    lane = Lane(api, service.admission(target.name), service.recording(target.name))
    try:
        servable = catalog.find(*target)
    except HornbillError:  # which each call will meet. A client's made-up names are not kept.
        return lane
    if api.batch_reader:
        lane.read_batch = api.batch_reader(service, servable)
    catalog.lanes[endpoint] = lane
    return lane
