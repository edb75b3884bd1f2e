"""What all the calls to one endpoint have in common, worked out once for each catalog."""

from dataclasses import dataclass

from hornbill.errors import HornbillError
from hornbill.server.service import Service
from hornbill.server.service.admission import ModelAdmission
from hornbill.server.service.jobs import Api, BatchReader, Endpoint
from hornbill.server.service.recorder import Recording

# With no other model and no host app on the event loop, only health checks wait for a batch.
_SPARE_SECONDS = 0.01


@dataclass(slots=True, eq=False)
class Lane:
    api: Api
    admission: ModelAdmission
    recording: Recording | None
    read_batch: BatchReader | None = None
    spare_seconds: float = 0
    """How long a batch may keep the event loop to itself."""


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
    if len(catalog.listings) == 1 and not service.settings.mounted:
        lane.spare_seconds = _SPARE_SECONDS
    catalog.lanes[endpoint] = lane
    return lane
