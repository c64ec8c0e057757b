"""What the middleware for WSGI, Flask and ASGI shares. weir decides: this carries the question and the answer."""
