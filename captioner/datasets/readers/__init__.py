"""One reader for each way of writing captions down."""
