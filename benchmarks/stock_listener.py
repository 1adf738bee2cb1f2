"""The daemon's durable store behind pynetdicom's own C-STORE service: what `dicom/store_provider.py` must beat.

Usage: python -m benchmarks.stock_listener SITE_DIRECTORY PORT
"""

import gc
import sys
from pathlib import Path

from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage
from pynetdicom import evt
from pynetdicom.events import Event

from gbm_cds.dicom.association import create_application_entity, set_tcp_nodelay
from gbm_cds.dicom.incoming import IncomingObject
from gbm_cds.dicom.receiver import InstanceReceiver
from gbm_cds.store.store import Store


def run_listener(directory: Path, port: int) -> None:
    store = Store(directory)
    receiver = InstanceReceiver(store.files.incoming, store.images, max_object_gb=1)

    def handle_store(event: Event) -> int:
        incoming = IncomingObject(receiver.directory, MRImageStorage)
        try:
            incoming.write_fragment(event.encoded_dataset())
            return receiver.store_object(incoming, event.assoc, False)
        finally:
            incoming.delete_file()

    entity = create_application_entity("GBM_CDS")
    entity.add_supported_context(MRImageStorage, ExplicitVRLittleEndian)
    handlers = [(evt.EVT_CONN_OPEN, lambda event: set_tcp_nodelay(event.assoc)), (evt.EVT_C_STORE, handle_store)]
    gc.freeze()
    entity.start_server(("127.0.0.1", port), evt_handlers=handlers)


if __name__ == "__main__":
    run_listener(Path(sys.argv[1]), int(sys.argv[2]))
