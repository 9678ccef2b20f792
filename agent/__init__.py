"""The process: config, supervision, HTTP and the command line."""
