//! Serves the web page on loopback.
