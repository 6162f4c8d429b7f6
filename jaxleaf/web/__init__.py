"""The server and its page. All but `server.py` need the `serve` extra to be imported."""
