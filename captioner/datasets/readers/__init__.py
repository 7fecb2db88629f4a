"""One reader for each way of writing captions down. A reader sees one file, and gives a `CaptionsFile`."""
