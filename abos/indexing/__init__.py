"""Files to detections and sightings: what has to be read, who reads it, and its way into the store."""
