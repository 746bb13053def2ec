"""Instance segmentation of the person in a box, for redaction. Only `segmenter` is needed to run it."""
