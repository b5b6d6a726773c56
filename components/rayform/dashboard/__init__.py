"""The client of Ray's dashboard API, and the tunnels that reach it."""
