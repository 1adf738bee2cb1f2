"""DICOM on the network and on disk: listen, read headers, send."""
