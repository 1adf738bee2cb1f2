"""What an EHR makes of our messages, by an independent parser."""

import hl7


def file_per_observation(messages):
    """Return what an EHR that updates per OBX holds after `messages`, by code and sub-ID."""
    results = {}
    for message in messages:
        for obx in hl7.parse(message.decode()).segments("OBX"):
            key = (str(obx[3]).split("^")[0], str(obx[4]))
            if str(obx[11]) in ("D", "W"):
                results.pop(key, None)
            else:
                results[key] = str(obx[5])
    return results
