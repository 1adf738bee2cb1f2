"""A simulated patient, with a stand-in PACS and EHR."""
